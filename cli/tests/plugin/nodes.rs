//! Finding the right node, nodes that fail, and the question before a removal.

use serde_json::json;

use crate::{
    api_server::{Cluster, Exec},
    assert_ends,
};

fn with_trash(exec: &mut Exec) {
    let entry = |id, claim| json!({"id": id, "claim": claim, "used": 2048, "pool": "/pool"});
    match (&*exec.node, &*exec.command) {
        ("a", "trash list --json") => exec.print_json(json!([entry("1-0000000a", "photos/old")])),
        ("b", "trash list --json") => exec.print_json(json!([entry("2-0000000b", "music/old")])),
        _ => exec.as_usual(),
    }
}

#[test]
fn a_removal_needs_yes_or_an_answer_on_the_terminal() {
    let cluster = Cluster::start(with_trash);
    assert_ends(cluster.shell("echo y | $H trash purge old"), 1, &["a: 1-0000000a, photos/old", "--yes"]);
    let on_terminal = |answer| format!("echo {answer} | script -qec 'echo y | $H trash purge music/old' /dev/null");
    assert_ends(cluster.shell(&on_terminal("n")), 1, &["Go ahead?", "nothing was changed"]);
    assert!(cluster.changes().is_empty());
    assert_ends(cluster.shell(&on_terminal("y")), 0, &["b: Done."]);
    assert_ends(cluster.shell("$H trash purge --all --yes"), 0, &["a: Done."]);
    assert_eq!(cluster.changes(), ["b: trash purge -- 2-0000000b", "a: trash purge -- 1-0000000a"]);
}

#[test]
fn a_silent_node_is_named_and_stops_only_a_guess() {
    let cluster = Cluster::start(|exec| if exec.node == "b" { drop(exec.read_input()) } else { with_trash(exec) });
    let run = |args| cluster.shell(&format!("$H --request-timeout=10s {args}"));
    assert_ends(run("volumes"), 3, &["node b did not answer", "photos/old", "/pool"]);
    assert_ends(run("trash restore old"), 1, &["add --node a"]);
    assert!(cluster.changes().is_empty());
    assert_ends(run("trash restore old --node a --claim new"), 0, &[]);
    assert_eq!(cluster.changes(), ["a: trash restore --claim=photos/new -- 1-0000000a"]);
}

#[test]
fn a_slow_node_is_named_while_it_is_waited_for() {
    let cluster = Cluster::start(|exec| match (&*exec.node, &*exec.command) {
        ("b", "trash list --json") => drop(exec.read_input()),
        _ => with_trash(exec),
    });
    let parts = ["Still waiting for node b", "--request-timeout allows more", "1-0000000a", "\"unanswered\""];
    assert_ends(cluster.shell("$H trash list -o json --request-timeout=8"), 3, &parts);
}

#[test]
fn a_pool_that_is_away_neither_hides_the_others_nor_sends_an_import_elsewhere() {
    let cluster = Cluster::start(|exec| match &*exec.command {
        "pools --json" => exec.print_json(json!([{"path": "/dead", "problem": "not mounted"}, {"path": "/pool"}])),
        "--version" => exec.as_usual(),
        _ if exec.pools != ["--pool=/pool"] => exec.fail("/dead is not a pool"),
        _ => with_trash(exec),
    });
    assert_ends(cluster.shell("$H volumes"), 3, &["pool /dead is away", "photos/old"]);
    assert_ends(cluster.shell("$H import new --node a"), 1, &["no pool at /dead"]);
    assert_ends(cluster.shell("$H import new --node a --pool /pool"), 0, &[]);
}

#[test]
fn another_version_is_explained_and_still_listed() {
    let cluster = Cluster::start(|exec| match &*exec.command {
        "--version" => exec.print("homelab-csi 0.0.1\n"),
        "pools --json" => exec.fail("unrecognized subcommand"),
        _ => with_trash(exec),
    });
    assert_ends(cluster.shell("$H volumes"), 0, &["runs homelab-csi 0.0.1", "too old", "photos/old"]);
    assert_ends(cluster.shell("$H version"), 3, &["Install version 0.0.1 of the plugin"]);
}

#[test]
fn of_a_claims_copies_only_the_one_that_it_does_not_have_goes_to_the_trash() {
    let cluster = Cluster::start(|exec| {
        let state = if exec.node == "a" { "unclaimed" } else { "claimed" };
        match &*exec.command {
            "volumes --json" => exec.print_json(json!([{"claim": "photos/x", "state": state, "path": "/pool/x"}])),
            _ => exec.as_usual(),
        }
    });
    assert_ends(cluster.shell("$H trash put x --node b --yes"), 1, &["delete the claim first"]);
    assert_ends(cluster.shell("$H trash put /pool/x --yes"), 1, &["choose one with --node"]);
    assert_ends(cluster.shell("$H trash put x --yes"), 0, &[]);
    assert_eq!(cluster.changes(), ["a: trash put -- /pool/x"]);
}

#[test]
fn mistakes_are_explained() {
    let cluster = Cluster::start(Exec::as_usual);
    assert_ends(cluster.shell("$H volumes --node c"), 1, &["its nodes are a, b"]);
    assert_ends(cluster.shell("$H volumes --homelab-namespace other"), 1, &["--homelab-namespace"]);
    assert_ends(cluster.shell("$H volumes --context other"), 1, &["cannot find a cluster"]);
    assert_ends(cluster.shell("$H export library -A"), 2, &["NAMESPACE/library"]);
    assert_ends(cluster.shell("$H import library"), 1, &["--node: a (1Gi free), b (1Gi free)"]);
    assert_ends(cluster.shell("script -qec '$H export library' /dev/null"), 2, &["not written to a terminal"]);
}

#[test]
fn completion_needs_no_cluster() {
    let cluster = Cluster::start(Exec::as_usual);
    let by_bash = "source <($H completions bash); COMP_WORDS=(kubectl-homelab trash pur) COMP_CWORD=2; \
                   $(complete -p kubectl-homelab | grep -o '_kubectl[^ ]*') kubectl-homelab pur trash; echo $COMPREPLY";
    assert_ends(cluster.shell(&format!("rm kubeconfig; {by_bash}")), 0, &["purge"]);
    let by_kubectl = "ln -s $H kubectl_complete-homelab; ./kubectl_complete-homelab trash pur";
    assert_eq!(cluster.shell(by_kubectl), (0, "purge\n:4\n".into()));
}

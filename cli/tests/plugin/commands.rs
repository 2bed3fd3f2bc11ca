//! The commands that need one node or the operator alone.

use serde_json::json;

use crate::{
    api_server::{Cluster, Exec},
    assert_ends,
};

#[test]
fn a_bound_claim_is_found_without_asking_other_nodes() {
    let cluster = Cluster::start(|exec| match (&*exec.node, &*exec.command) {
        ("a", _) => exec.hang_up(),
        (_, "files --path=/pool/dumps --depth=2 --json") => {
            let file = |name| json!({"name": name, "kind": "file", "size": 2048});
            exec.print_json(json!([".lock", "music_app/1-a.dump", "photos_app/2-b.dump"].map(file)));
        }
        (_, "export --path=/pool/dumps") => exec.print([0; 1024]),
        _ => exec.as_usual(),
    });
    let table = "DATABASE     DUMP   WRITTEN   SIZE\nphotos_app   2-b    -         2Ki\n";
    assert_eq!(cluster.shell("$H dumps app"), (0, table.into()));
    assert_ends(cluster.shell("$H dumps --cluster home/home"), 0, &["music_app", "photos_app"]);
    assert_ends(cluster.shell("$H dumps other"), 1, &["there is no PostgresDatabase photos/other"]);
    assert_ends(cluster.shell("$H export home/home-postgres-cluster-backups -f dumps.tar"), 0, &["1Ki from b"]);
}

#[test]
fn choosing_needs_exactly_one_choice_and_names_them_all() {
    let cluster = Cluster::start(Exec::as_usual);
    assert_ends(cluster.shell("$H choose library"), 2, &["--node", "--empty", "--source"]);
    for two in ["--node a --empty", "--node a --source", "--empty --source", "--waiting --empty"] {
        assert_ends(cluster.shell(&format!("$H choose library {two}")), 2, &["cannot be used with"]);
    }
}

#[test]
fn forgetting_is_asked_about_and_names_stay_text() {
    let cluster = Cluster::start(Exec::as_usual);
    assert_ends(cluster.shell("$H forget c"), 1, &["--yes"]);
    assert_ends(cluster.shell("$H forget c --yes"), 0, &[]);
    assert_ends(cluster.shell("$H keyring forget --yes -- --help"), 0, &[]);
    assert_eq!(cluster.changes(), ["a: forget c", "b: keyring forget -- --help"]);
}

#[test]
fn forgetting_runs_on_the_node_that_lost_data_and_names_the_claims_first() {
    let cluster = Cluster::start(|exec| match (&*exec.node, &*exec.command) {
        ("b", "forget b --dry-run --json") => {
            exec.print_json(json!([{"kind": "volume", "name": "pv", "node": "b", "claim": "photos/library"}]));
        }
        ("b", "pools --json") => exec.print_json(json!([{"path": "/pool", "id": "alive"}])),
        _ => exec.as_usual(),
    });
    assert_ends(cluster.shell("$H forget b"), 1, &["the volume of claim photos/library", "--yes"]);
    assert_ends(cluster.shell("$H forget alive --yes"), 1, &["is not lost: node b has it"]);
    assert_ends(cluster.shell("$H forget b --yes"), 0, &["kubectl homelab forget b --delete-claims"]);
    assert_eq!(cluster.changes(), ["b: forget b"]);
}

#[test]
fn a_driver_of_the_first_release_still_forgets_but_cannot_name_claims() {
    let cluster = Cluster::start(|exec| match &*exec.command {
        "forget c --dry-run --json" => exec.fail("unexpected argument"),
        _ => exec.as_usual(),
    });
    assert_ends(cluster.shell("$H forget c --delete-claims --yes"), 1, &["too old"]);
    assert_ends(cluster.shell("$H forget c --yes"), 0, &["Done."]);
    assert_eq!(cluster.changes().last().unwrap(), "a: forget c");
}

#[test]
fn the_operators_answers_are_shown() {
    let cluster = Cluster::start(|exec| match &*exec.command {
        "ca" => exec.print("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"),
        "keyring list --json" => exec.print_json(json!([
            {"name": "GenerateSecret/a/b", "encrypted": false, "keys": ["x", "y"], "holder": null, "problem": null},
            {"name": "RedisServer/a/c", "encrypted": true, "keys": [], "holder": null, "problem": "has another key"},
        ])),
        _ => exec.as_usual(),
    });
    assert_ends(cluster.shell("$H ca"), 0, &["AAAA\n-----END"]);
    assert_ends(cluster.shell("$H keyring list"), 3, &["x,y", "RedisServer/a/c: has another key"]);
}

#[test]
fn a_claim_of_another_driver_is_not_exported_from_an_older_folder() {
    let cluster = Cluster::start(Exec::as_usual);
    assert_ends(cluster.shell("$H export on-nfs -f old.tar"), 1, &["bound to a volume of another driver"]);
}

#[test]
fn an_import_goes_to_its_claims_pool_and_costs_the_trash_only_with_consent() {
    let cluster = Cluster::start(|exec| match &*exec.command {
        "pools --json" => exec.print_json(json!([
            {"path": "/first", "available": 1 << 30},
            {"path": "/pool", "available": 3000, "reserve": 1000},
        ])),
        "trash list --json" => exec.print_json(json!([
            {"id": "1-00000000", "pool": "/pool", "used": 2000},
            {"id": "2-00000000", "pool": "/first", "used": 9000},
        ])),
        import if import.starts_with("import") => {
            exec.read_input();
            exec.print("Imported.\n");
        }
        _ => exec.as_usual(),
    });
    let import = |bytes: u32, flag: &str| {
        cluster.shell(&format!(
            "head -c {bytes} /dev/zero >a.tar; $H import home/home-postgres-cluster-backups -f a.tar {flag}"
        ))
    };
    assert_ends(import(4001, "--yes"), 1, &["pool /pool on b has room for", "nothing was imported"]);
    assert_ends(import(4000, ""), 1, &["--yes"]);
    assert_ends(import(4000, "--yes"), 0, &["Imported."]);
    assert_ends(import(2000, ""), 0, &["Imported."]);
}

//! Exports and imports, whole and broken.

use std::fs;

use serde_json::json;

use crate::{
    api_server::{Cluster, Exec},
    assert_ends,
};

/// An archive with every byte value, and then zeros, so that a part of it can look like an archive's end.
fn archive() -> Vec<u8> {
    let content: Vec<u8> = (0..=255).cycle().take(1 << 20).chain([0; 8192]).collect();
    let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_ustar());
    header.set_size(content.len() as u64);
    builder.append_data(&mut header, "file", &content[..]).unwrap();
    builder.into_inner().unwrap()
}

/// Node `a` has volumes that are named after the way in which their export ends.
fn pods(exec: &mut Exec) {
    let (whole, command) = (archive(), exec.command.clone());
    let row = |name| json!({"claim": format!("photos/{name}"), "state": "unclaimed", "path": format!("/{name}")});
    match &*command {
        "volumes --json" if exec.node == "a" => {
            exec.print_json(json!(["whole", "short", "broken", "failing", "stuck"].map(row)));
        }
        "export --path=/whole" => exec.print(whole),
        export if export.starts_with("export") => {
            exec.print(&whole[..whole.len() - 2048]);
            match export.rsplit('/').next() {
                Some("broken") => exec.hang_up(),
                Some("failing") => exec.fail("it was deleted meanwhile"),
                Some("stuck") => drop(exec.read_input()),
                _ => {}
            }
        }
        "import --claim=photos/copy" if exec.read_input() == whole => exec.print("The data waits.\n"),
        "import --claim=photos/lost" => drop(exec.read_input()),
        "import --claim=photos/clogged" => {
            exec.fail("it is in use");
            std::thread::sleep(std::time::Duration::from_secs(120));
        }
        import if import.starts_with("import") => exec.fail("the pool is full"),
        "keyring export" => {
            exec.print("{}\n{\"entries\":1}\n");
            exec.fail("left out an entry");
        }
        _ => exec.as_usual(),
    }
}

#[test]
fn a_loop_exports_every_volume_unchanged() {
    let cluster = Cluster::start(pods);
    assert_ends(cluster.shell("seq 5 | while read n; do $H export whole --file $n.tar || exit; done"), 0, &[]);
    for number in 1..=5 {
        assert!(fs::read(cluster.home.path().join(format!("{number}.tar"))).unwrap() == archive());
    }
    assert_ends(cluster.shell("$H export whole --file 1.tar"), 1, &["--overwrite"]);
    assert_ends(cluster.shell("$H export whole | $H import copy --node b"), 0, &["b: The data waits."]);
}

#[test]
fn an_export_that_is_not_whole_fails_and_leaves_no_file() {
    let cluster = Cluster::start(pods);
    for (volume, why) in [("short", "cut off"), ("broken", "connection broke"), ("failing", "deleted meanwhile")] {
        assert_ends(cluster.shell(&format!("$H export {volume} --file out.tar")), 1, &[why]);
        assert_ends(cluster.shell(&format!("$H export {volume} >/dev/null")), 1, &[why]);
    }
    assert_ends(cluster.shell("$H export whole >/dev/full"), 1, &["No space left"]);
    let interrupt = "$H export stuck -f out.tar & \
                     for _ in $(seq 600); do ls *.partial &>/dev/null && break; sleep 0.1; done; kill $!; wait $!";
    assert_ends(cluster.shell(interrupt), 143, &[]);
    assert_eq!(cluster.shell("ls -A").1, "kubeconfig\n");
}

#[test]
fn an_import_that_is_refused_midway_says_why_and_one_without_an_answer_is_no_success() {
    let cluster = Cluster::start(pods);
    assert_ends(cluster.shell("$H import big --node a </dev/zero"), 1, &["node a: the pool is full"]);
    assert_ends(cluster.shell("timeout 60 $H import clogged --node a </dev/zero"), 1, &["node a: it is in use"]);
    assert_ends(cluster.shell("echo | $H import lost --node a"), 1, &["not known whether"]);
}

#[test]
fn a_damaged_entry_does_not_keep_the_rest_of_the_keyring_from_being_saved() {
    let cluster = Cluster::start(pods);
    assert_ends(cluster.shell("$H keyring export --file keys"), 3, &["left out an entry"]);
    assert_ends(cluster.shell("echo good >old; $H keyring export --file old --overwrite"), 1, &["does not replace"]);
    assert_eq!(cluster.shell("cat old").1, "good\n");
    assert_eq!(cluster.shell("stat -c %a keys; wc -l <keys").1, "600\n2\n");
    assert_ends(cluster.shell("head -1 keys | $H keyring import"), 1, &["not a whole export"]);
    assert_ends(cluster.shell("$H keyring import --overwrite <keys"), 1, &["--yes"]);
}

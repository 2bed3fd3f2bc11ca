//! The commands of `kubectl homelab`.

use std::{fs, time::Instant};

use crate::prelude::*;

impl User {
    #[track_caller]
    fn items(&self, listing: &str) -> Vec<Value> {
        let answer: Value = serde_json::from_str(&self.run(&format!("homelab {listing} -o json"))).unwrap();
        answer["items"].as_array().unwrap().clone()
    }

    /// The state and the node of everything in the namespace, sorted.
    fn states(&self) -> Vec<String> {
        let state = |item: &Value| format!("{} on {}", text(&item["state"]), text(&item["node"]));
        let mut states: Vec<_> = self.items("volumes").iter().map(state).collect();
        states.sort();
        states
    }

    /// Makes a claim and a pod of this name, and returns their node.
    fn open(&self, name: &str, node: &str) -> String {
        self.namespace.apply(&claim(name, "homelab", "1Gi"));
        start(&self.namespace, &preferring(node, idle_pod(name, "busybox:1", Some(name))))
    }

    /// Makes a claim whose file `note` holds its name, and returns its node.
    fn fill(&self, name: &str, node: &str) -> String {
        let node = self.open(name, node);
        self.namespace.exec(name, &["sh", "-c", &format!("echo {name} >/data/note")]).unwrap();
        node
    }

    fn close(&self, name: &str) {
        self.namespace.kubectl(&["delete", "--ignore-not-found", &format!("pod/{name}"), &format!("pvc/{name}")]);
    }

    fn note(&self, pod: &str) -> String {
        self.namespace.exec(pod, &["cat", "/data/note"]).unwrap()
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_shell_loop_exports_five_volumes() {
    let user = User::new(Namespace::create("looped"));
    for number in 1..=5 {
        user.fill(&format!("v{number}"), ["node1", "node2"][number % 2]);
    }
    user.namespace.exec("v3", &["sh", "-c", "head -c 3000000 /dev/urandom >/data/noise"]).unwrap();
    user.close("v5");
    assert_eq!(user.items("volumes")[0]["claim"], "looped/v3");
    user.run(r#"seq 5 | while read -r n; do homelab export "v$n" --file "v$n.tar"; done"#);
    assert_eq!(user.run("for n in $(seq 5); do tar -xOf v$n.tar --wildcards '*note'; done"), "v1\nv2\nv3\nv4\nv5");
    let sum = user.namespace.exec("v3", &["sh", "-c", "sha256sum </data/noise"]).unwrap();
    assert_eq!(user.run("tar -xOf v3.tar --wildcards '*noise' | sha256sum"), sum);

    user.refused("homelab export v1 --file v2.tar", "--overwrite");
    user.refused("homelab export v6 --file v6.tar", "there is no volume of looped/v6");
    user.refused("head -c 2000000 v3.tar | homelab import cut --node node1", "it is cut off");
    user.refused("gzip <v3.tar | homelab import packed --node node1", "gzip -dc");
    user.refused("homelab import v1 </dev/zero", "looped/v1 is in use");
    assert_eq!(user.run("ls | wc -l"), "5");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_volume_moves_to_another_node_and_its_first_copy_goes_to_the_trash() {
    let user = User::new(Namespace::create("relocated"));
    let from = user.fill("files", "node1");
    let to = other_node(&from);
    user.namespace.delete("pod/files");
    let said = user.run(&format!("homelab export files | homelab import files --node {to}"));
    assert_has(&said, &format!("still uses its data on {from}"));
    user.close("files");
    assert_eq!((&*user.open("files", &from), &*user.note("files")), (to, "files"));

    user.run("homelab trash put files --yes");
    assert_eq!(user.states(), [format!("mounted on {to}"), format!("trash on {from}")]);
    user.refused("homelab trash purge files", "--yes");
    user.run("homelab trash purge files --yes");
    assert_eq!(user.states(), [format!("mounted on {to}")]);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn kept_data_goes_to_the_trash_only_with_consent_and_comes_back() {
    let user = User::new(Namespace::create("tidied"));
    let node = user.fill("files", "node2");
    user.refused("homelab trash put files --yes", "delete the claim first");
    user.close("files");
    becomes([format!("unclaimed on {node}")], || user.states());
    user.refused("echo y | homelab trash put files", "--yes");
    assert!(pool_path(&node, "tidied/files/note").exists());

    user.run("homelab trash put files --yes");
    assert!(!pool_path(&node, "tidied/files").exists());
    assert_has(&user.run("homelab trash list"), "tidied/files");
    user.run("homelab trash restore files");
    assert_eq!(user.open("files", other_node(&node)), node);
    assert_eq!(user.note("files"), "files");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_snapshot_is_exported_restored_and_deleted_and_what_it_displaced_is_trashed() {
    let user = User::new(Namespace::create("rewound"));
    let node = user.fill("files", "node1");
    user.namespace.apply(&json!({
        "apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot", "metadata": {"name": "before"},
        "spec": {"source": {"persistentVolumeClaimName": "files"}},
    }));
    becomes(true, || user.namespace.field("volumesnapshot/before", "/status/readyToUse"));
    user.namespace.exec("files", &["sh", "-c", "echo spoilt >/data/note"]).unwrap();
    assert_eq!(user.run("homelab export --snapshot files | tar -xO --wildcards '*note'"), "files");

    user.close("files");
    user.run("homelab snapshots restore files");
    user.open("files", &node);
    assert_eq!(user.note("files"), "files");
    assert_eq!(user.states(), ["aside", "mounted", "snapshot"].map(|state| format!("{state} on {node}")));
    user.run("homelab trash put files --yes");
    user.run(&format!("homelab snapshots delete {} --yes", text(&user.items("snapshots list")[0]["id"])));
    assert_eq!(user.states(), ["mounted", "trash"].map(|state| format!("{state} on {node}")));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn dumps_are_listed_by_database_and_by_cluster_under_the_names_that_restore_takes() {
    let postgres = Postgres::start("listed");
    let user = User::new(postgres.namespace.clone());
    database_with_row(&user.namespace, &database("app", "listed"));
    user.refused("homelab dumps app", "has made no dump");
    let backup = json!({"schedule": "0 3 29 2 *", "storage": {"storageClass": "homelab"}});
    user.namespace.apply(&with(environment("listed"), json!({"postgres": {"backup": backup}})));
    let cron_job = format!("cronjob/{}", postgres.name);
    user.namespace.get(&cron_job);
    user.namespace.kubectl(&["create", "job", "now", &format!("--from={cron_job}")]);
    becomes(1, || user.namespace.field("job/now", "/status/succeeded"));

    let dumps = user.items("dumps app");
    assert!(
        dumps.len() == 1 && dumps[0]["database"] == "listed_app" && dumps[0]["size"].as_u64() > Some(0),
        "{dumps:?}"
    );
    assert!(user.items("dumps --cluster listed").iter().any(|dump| dump["database"] == "postgres"));
    let restore = json!({"restore": {"database": "app", "dump": dumps[0]["dump"]}});
    user.namespace.apply(&with(database("copy", "listed"), restore));
    await_row(&database_url(&user.namespace, "copy"));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_a_forgotten_keyring_entry_comes_back_from_an_export() {
    let user = User::new(Namespace::create("spare-key"));
    let (keys, entry) =
        (resource("GenerateSecret", "keys", json!({"fields": [{"name": "a"}]})), "GenerateSecret/spare-key/keys");
    user.namespace.apply(&keys);
    let secret = user.namespace.secret("keys");
    user.namespace.delete("generatesecret/keys");
    user.namespace.await_gone("secret/keys");
    user.run("homelab keyring export --file keyring.jsonl");
    user.refused(&format!("homelab keyring forget {entry}"), "--yes");
    user.run(&format!("homelab keyring forget {entry} --yes"));
    assert_has(&user.run("homelab keyring import <keyring.jsonl"), &format!("{entry}: imported"));
    user.namespace.apply(&keys);
    assert_eq!(user.namespace.secret("keys"), secret);
    assert!(user.items("keyring list").iter().any(|it| it["name"] == entry && it["keys"] == json!(["a"])));
}

/// The pod stands in for the driver of another release.
#[test]
#[ignore = "needs a cluster: make test"]
fn another_version_is_explained_and_pods_outside_the_installation_are_not_used() {
    let user = User::new(Namespace::create("skewed"));
    let script = "#!/bin/sh\n[ $1 = --version ] && echo homelab-csi 0.0.1 || { echo no such command >&2; exit 2; }\n";
    user.namespace.kubectl(&["create", "configmap", "program", &format!("--from-literal=homelab-csi={script}")]);
    let mut pod = idle_pod("old", "busybox:1", None);
    pod["metadata"]["labels"] = json!({"app.kubernetes.io/name": "homelab-csi"});
    pod["spec"]["volumes"] = json!([{"name": "program", "configMap": {"name": "program", "defaultMode": 0o755}}]);
    pod["spec"]["containers"][0]["name"] = json!("driver");
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "program", "mountPath": "/usr/local/bin"}]);
    start(&user.namespace, &pod);

    let versions = user.items("version");
    assert!(versions.len() == 4 && versions.iter().all(|it| it["version"] == env!("CARGO_PKG_VERSION")));
    assert_eq!(user.shell("homelab version --homelab-namespace skewed").0, 3);
    user.refused("homelab doctor --homelab-namespace skewed", "the cluster runs homelab-csi 0.0.1");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_a_node_that_is_down_is_named_within_seconds_and_stops_only_a_guess() {
    let (home, user) = (Namespace::existing("homelab"), User::new(Namespace::create("halved")));
    let up = user.fill("live", "node1");
    let down = other_node(&up);
    fs::create_dir_all(pool_path(&up, "halved/kept")).unwrap();
    fs::write(pool_path(&up, "halved/kept/note"), "kept").unwrap();
    user.refused(&format!("homelab forget {down} --yes"), "is Ready");
    let number = down.trim_start_matches("node");
    script("cluster", "stop", &[number]);

    // The node is started again before anything is asserted, so that a failure does not take later tests with it.
    let started = Instant::now();
    let listed = user.shell("kubectl homelab volumes -n halved");
    let took = started.elapsed();
    let [doctor, guess, chosen, bound] =
        ["doctor", "export kept -f 1.tar", &format!("export kept -f 2.tar --node {up}"), "export live -f 3.tar"]
            .map(|args| user.shell(&format!("kubectl homelab -n halved {args}")));
    script("cluster", "start", &[number]);
    becomes(0, || user.shell("homelab version").0);
    home.kubectl(&["wait", "pods", "--all", "--for=condition=Ready", "--timeout=3m"]);
    eventually(|| keyring(&["list"], ""));

    assert_has(&listed.1, "halved/live");
    assert_has(&listed.2, &format!("node {down} did not answer"));
    assert!(took < Duration::from_secs(15), "{took:?}");
    assert_has(&doctor.1, "filesystem");
    assert_has(&guess.2, &format!("add --node {up}"));
    assert_eq!([listed.0, doctor.0, guess.0, chosen.0, bound.0], [3, 3, 1, 0, 0]);
}

//! The status names what is wrong with a claim, a snapshot or a disk, and the command that it gives cures that.

use std::process::Command;

use crate::prelude::*;

const DRIVER: &str = "homelab-operator-local-path";
const SPARE: &str = "/data/spare";

/// The exit status and all the output of a command line.
fn shell(line: &str) -> (i32, String) {
    let (status, output, errors) = User::new(Namespace::existing("homelab")).shell(line);
    (status, format!("{errors}\n{output}"))
}

#[track_caller]
fn assert_ends(line: &str, status: i32, parts: &[&str]) -> String {
    let (found, output) = shell(line);
    println!("$ {line}\n{output}");
    parts.iter().for_each(|part| assert_has(&output, part));
    assert_eq!(found, status, "{line}");
    output
}

fn find(node: &Value, name: &str) -> Option<Value> {
    let mut below = ["environments", "other", "children"].into_iter().filter_map(|key| node[key].as_array()).flatten();
    (node["name"] == name).then(|| node.clone()).or_else(|| below.find_map(|child| find(child, name)))
}

/// Waits for the status to show an object in this state and with this in its cause. Returns the command that the
/// cause ends with, if there is one.
#[track_caller]
fn await_shown(namespace: &Namespace, name: &str, state: &str, part: &str) -> String {
    let user = User::new(namespace.clone());
    eventually(|| {
        let shown = find(&user.status(), name).unwrap_or_default();
        let cause = shown["cause"]["message"].as_str().unwrap_or_default();
        let cure = cause.rfind("kubectl ").map_or("", |start| &cause[start..]);
        if shown["state"] == state && cause.contains(part) { Ok(cure.into()) } else { Err(shown.to_string()) }
    })
}

fn snapshot(namespace: &Namespace, name: &str, source: Value) -> String {
    namespace.apply(&json!({
        "apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot", "metadata": {"name": name},
        "spec": {"source": source},
    }));
    format!("volumesnapshot/{name}")
}

/// Writes both objects of a snapshot by hand. `node` is what its content is labelled with.
fn snapshot_by_hand(namespace: &Namespace, name: &str, handle: &str, node: Option<&str>) -> String {
    let content = format!("{}-{name}", namespace.name);
    let labels = node.map(|node| json!({homelab_api::driver::SNAPSHOT_NODE_LABEL: node}));
    namespace.apply(&json!({
        "apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotContent", "metadata": {"name": content, "labels": labels},
        "spec": {
            "driver": DRIVER, "deletionPolicy": "Delete", "source": {"snapshotHandle": handle},
            "volumeSnapshotRef": {"namespace": namespace.name, "name": name},
        },
    }));
    snapshot(namespace, name, json!({"volumeSnapshotContentName": content}))
}

#[test]
#[ignore = "needs a cluster: make test"]
fn stuck_claims_and_snapshots_are_shown_with_cures_that_work() {
    let namespace = Namespace::create("stuck");
    let mut pod = idle_pod("once", "busybox:1", Some("data"));
    (pod["spec"]["nodeName"], pod["spec"]["restartPolicy"]) = (json!("node1"), json!("Never"));
    pod["spec"]["containers"][0]["command"] = json!(["true"]);
    namespace.apply(&claim("data", "homelab", "32Mi"));
    namespace.apply(&pod);
    becomes("Succeeded", || namespace.field("pod/once", "/status/phase"));
    await_shown(&namespace, "data", "Ready", "");
    (pod["metadata"]["name"], pod["spec"]["nodeName"]) = (json!("astray"), json!("node2"));
    namespace.apply(&pod);
    await_shown(&namespace, "data", "Stalled", "the nodeName of pod astray keeps it from node node1");
    namespace.kubectl(&["delete", "pod/astray", "--force"]);

    let taken = snapshot(&namespace, "taken", json!({"persistentVolumeClaimName": "data"}));
    becomes(true, || namespace.field(&taken, "/status/readyToUse"));
    let content =
        format!("volumesnapshotcontent/{}", text(&namespace.field(&taken, "/status/boundVolumeSnapshotContentName")));
    let (handle, unknown) = (namespace.field(&content, "/status/snapshotHandle"), format!("snap-{}", "0".repeat(32)));
    let unlabelled = snapshot_by_hand(&namespace, "unlabelled", text(&handle), None);
    let renamed = snapshot_by_hand(&namespace, "renamed", text(&handle), Some("a-former-name"));
    let mistyped = snapshot_by_hand(&namespace, "mistyped", &unknown, None);
    let orphan = snapshot_by_hand(&namespace, "orphan", &unknown, Some("a-lost-node"));
    let cure = await_shown(&namespace, "mistyped", "Waiting", "no node has been found that has snapshot");
    assert_ends(&format!("{cure} --wait=false"), 0, &[]);
    for object in [&*orphan, "volumesnapshotcontent/stuck-orphan"] {
        becomes(true, || namespace.field(object, "/metadata/finalizers").to_string().contains("bound-protection"));
    }
    namespace.kubectl(&["delete", &orphan, "--wait=false"]);
    await_shown(&namespace, "orphan", "Stalled", "kubectl homelab forget a-lost-node");
    assert_ends(
        "kubectl homelab forget a-lost-node --yes --request-timeout=2m",
        0,
        &["Removed VolumeSnapshot stuck/orphan"],
    );
    [orphan, mistyped].iter().for_each(|snapshot| namespace.await_gone(snapshot));
    for snapshot in [unlabelled, renamed] {
        becomes(true, || namespace.field(&snapshot, "/status/readyToUse"));
    }

    namespace.kubectl(&["delete", "pvc/data", "--wait=false"]);
    assert_ends(&await_shown(&namespace, "data", "Stalled", "pod once has ended, but still holds it"), 0, &[]);
    namespace.await_gone("pvc/data");
}

fn on_node1(line: &str) -> String {
    script("cluster", "node", &["1", "sh", "-ec", line])
}

/// The disk is a second pool, so that the other tests' data is left alone.
#[test]
#[ignore = "needs a cluster: make test"]
fn alone_a_disk_that_fills_and_is_erased_is_shown_and_replaced_by_one_command() {
    let (home, namespace) = (Namespace::existing("homelab"), Namespace::create("erased"));
    on_node1(&format!(
        "mkdir {SPARE}; truncate -s 64M {SPARE}.img; mkfs.ext4 -q -I 256 {SPARE}.img; mount -o loop {SPARE}.img {SPARE}"
    ));
    set_values(&format!("storage.extraPools={{{SPARE}}},storage.poolReserves.{SPARE}=1Mi"));
    home.kubectl(&["rollout", "status", "daemonset/homelab-csi", "--timeout=100s"]);
    let node1 = json!([{"matchLabelExpressions": [{"key": homelab_api::driver::TOPOLOGY_LABEL, "values": ["node1"]}]}]);
    namespace.apply(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "erased"}, "provisioner": DRIVER,
        "parameters": {"storageLocation": SPARE}, "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": node1,
    }));
    namespace.apply(&resource("RedisServer", "cache", json!({"persistence": {"storageClass": "erased"}})));
    let pod = |name| preferring("node1", idle_pod(name, "busybox:1", Some(name)));
    for (name, class) in [("files", "erased"), ("other", "erased"), ("safe", "homelab")] {
        namespace.apply(&claim(name, class, "48Mi"));
    }
    // Each successor of this pod has its node at once, and so holds the claim too.
    let mut pinned = pod("files")["spec"].clone();
    pinned["nodeName"] = json!("node1");
    let labels = json!({"app": "files"});
    namespace.apply(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "files"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pinned}},
    }));
    ["other", "safe"].into_iter().for_each(|name| namespace.apply(&pod(name)));
    let in_files = |line| eventually(|| namespace.exec("deployment/files", &["sh", "-ec", line]));
    ["pod/other", "pod/safe"].into_iter().for_each(|pod| namespace.await_ready(pod));
    in_files("echo precious >/data/note");
    let archive = directory().join("erased-files.tar").display().to_string();
    assert_ends(&format!("kubectl homelab export erased/files --file {archive}"), 0, &[]);
    await_shown(&namespace, "cache", "Ready", "");

    let kept = snapshot(&namespace, "kept", json!({"persistentVolumeClaimName": "other"}));
    becomes(true, || namespace.field(&kept, "/status/readyToUse"));
    in_files("dd if=/dev/urandom of=/data/big bs=1M count=32 conv=fsync");
    let refused = snapshot(&namespace, "refused", json!({"persistentVolumeClaimName": "files"}));
    assert_ends(&format!("{} --wait=false", await_shown(&namespace, "refused", "Waiting", "must keep")), 0, &[]);
    namespace.await_gone(&refused);

    namespace.delete("pod/other");
    namespace.kubectl(&["cordon", "node1"]);
    namespace.apply(&pod("other"));
    assert_ends(&await_shown(&namespace, "other", "Stalled", "node1, which is cordoned"), 0, &[]);
    namespace.await_ready("pod/other");

    let marker = on_node1(&format!("cat {SPARE}/.homelab/pool.json"));
    let id = serde_json::from_str::<Value>(&marker).unwrap()["id"].clone();
    assert_ends(&format!("kubectl homelab forget {} --yes", text(&id)), 1, &["is not lost"]);
    assert_ends(&format!("kubectl homelab forget node1 --pool {SPARE} --yes"), 1, &["has lost nothing"]);
    on_node1(&format!("rm -r {SPARE}/erased/files"));
    await_shown(&namespace, "files", "Stalled", "/erased/files is missing");
    await_shown(&namespace, "other", "Ready", "");
    assert_ends("kubectl homelab doctor --node node1", 3, &["/erased/files is missing"]);

    on_node1(&format!("cd {SPARE}; mv .homelab erased lost+found"));
    let cure = await_shown(&namespace, "cache", "Stalled", "its pool /data/spare on node1 cannot be used");
    await_shown(&namespace, "safe", "Ready", "");
    for command in ["doctor", "volumes -A"] {
        assert_ends(&format!("kubectl homelab {command}"), 3, &[SPARE, "is away", &cure]);
    }
    let labels = format!(r#"claim_namespace="erased",claim="other",pool="{SPARE}",path="{SPARE}/erased/other""#);
    assert_has(&driver_metrics("node1"), &format!("homelab_csi_volume_healthy{{{labels}}} 0"));

    // The node restarts without the disk, so the folder below it stands for the new one.
    script("cluster", "stop", &["1"]);
    script("cluster", "start", &["1"]);
    namespace.await_event("other", &format!("pool {SPARE} is not available"));
    becomes(0, || shell("kubectl homelab version").0);

    let (old, safe) = (namespace.uid("pvc/other"), namespace.uid("pod/safe"));
    assert_ends(
        &cure,
        1,
        &[text(&id), "claim erased/cache-redis", "erased/other, with pod other", "erased/kept", "--yes"],
    );
    assert_eq!(namespace.field("pvc/other", "/status/phase"), "Bound");
    let said = assert_ends(&format!("{cure} --yes"), 0, &["Made claim erased/files again", "Deleted pod erased/other"]);
    assert!(!said.contains("by force"), "{said}");
    assert_ne!(namespace.uid("pvc/other"), old);
    assert_eq!(namespace.uid("pod/safe"), safe);
    namespace.await_gone(&kept);

    // No claim starts empty until it is told to, and one gets its archive instead.
    namespace.apply(&pod("other"));
    let question = await_shown(&namespace, "other", "Stalled", "the current data of erased/other was lost");
    ["kubectl homelab choose erased/other", "--empty"].iter().for_each(|part| assert_has(&question, part));
    await_shown(&namespace, "cache", "Waiting", "kubectl homelab choose erased/cache-redis");
    await_shown(&namespace, "files", "Stalled", "kubectl homelab choose erased/files");
    assert_ends(&format!("kubectl homelab import erased/files --file {archive} --node node1 --pool {SPARE}"), 0, &[]);
    assert_ends("kubectl homelab choose erased/other erased/cache-redis --empty --yes", 0, &[]);
    assert_eq!(in_files("cat /data/note"), "precious");
    namespace.await_ready("pod/other");
    ["files", "other", "cache"].into_iter().for_each(|name| drop(await_shown(&namespace, name, "Ready", "")));

    // The old disk turns up. It is not taken for the new one, and nothing on it is deleted.
    namespace.kubectl(&["delete", "redisserver/cache", "deployment/files", "pod/other", "pod/safe"]);
    on_node1(&format!("mount -o loop {SPARE}.img {SPARE}; cd {SPARE}; mv lost+found/.homelab lost+found/erased ."));
    await_shown(&namespace, "other", "Stalled", "a different pool is in its place");
    namespace.kubectl(&["delete", "pvc", "--all", "--wait=false"]);
    namespace.kubectl(&["delete", "storageclass/erased"]);

    // A pool that leaves the chart's values is lost to its node in the same way, and only its report still names it.
    run(Command::new("helm").args(["rollback", "homelab", "--namespace=homelab", "--wait", "--timeout=3m"]));
    home.kubectl(&["rollout", "status", "daemonset/homelab-csi", "--timeout=100s"]);
    for node in ["node1", "node2"] {
        assert_ends("kubectl homelab status", 3, &[&format!("Node {node} no longer has the pool")]);
        assert_ends(&format!("kubectl homelab forget {node} --pool {SPARE} --yes"), 0, &["Forgot pool"]);
    }
    on_node1(&format!("test -d {SPARE}/erased/other; umount -l {SPARE}"));
    home.kubectl(&["wait", "pods", "--all", "--for=condition=Ready", "--timeout=3m"]);
    eventually(|| keyring(&["list"], ""));
}

use std::fs;

use crate::prelude::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_the_originals_storage_manifest_works_unchanged() {
    let default = Namespace::existing("default");
    default.kubectl(&["apply", "--filename", repository().join("manifests/storage.yaml").to_str().unwrap()]);
    default.kubectl(&["wait", "pvc/notes", "--for=jsonpath={.status.phase}=Bound", "--timeout=5s"]);
    default.await_ready("pod/notes");
    default.exec("notes", &["sh", "-c", "echo hello > /data/file"]).unwrap();
    let node = default.field("pod/notes", "/spec/nodeName");
    assert_eq!(fs::read_to_string(pool_path(text(&node), "default/notes/file")).unwrap(), "hello\n");

    default.apply(&claim("larger-than-the-disk", "homelab-operator-local-path", "900Ti"));
    becomes("Bound", || default.field("pvc/larger-than-the-disk", "/status/phase"));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn case_2_a_returning_claim_goes_to_its_data_and_outlives_its_old_volume() {
    let namespace = Namespace::create("returning");
    let pod = idle_pod("app", "busybox:1", Some("files"));
    namespace.apply(&claim("files", "homelab", "1Gi"));
    let home = start(&namespace, &pod);
    namespace.exec("app", &["sh", "-c", "echo precious > /data/note"]).unwrap();
    let old = volume_of(&namespace, "files");
    namespace.delete("pod/app");
    namespace.delete("pvc/files");

    let other = other_node(&home);
    namespace.apply(&claim("files", "homelab", "3Gi"));
    assert_eq!(start(&namespace, &preferring(other, pod)), home);
    namespace.await_event("files", "so the claim was sent there");
    assert!(!pool_path(other, "returning").exists());
    assert_eq!(namespace.field("pvc/files", "/status/capacity/storage"), "3Gi");

    namespace.patch(&old, json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    namespace.await_gone(&old);
    assert_eq!(namespace.exec("app", &["cat", "/data/note"]).unwrap(), "precious");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_claim_whose_node_is_gone_does_not_start_empty_until_told_to() {
    let namespace = Namespace::create("orphan");
    let attributes = json!({"path": "/data/volumes/orphan/files", "node": "dead-node"});
    namespace.apply(&json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "on-dead-node"},
        "spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "none",
            "csi": {"driver": "homelab-operator-local-path", "volumeHandle": "any", "volumeAttributes": attributes},
        },
    }));
    namespace.apply(&claim("files", "homelab", "1Gi"));
    namespace.apply(&idle_pod("app", "busybox:1", Some("files")));
    namespace.await_event("files", "delete PersistentVolume on-dead-node to start empty");
    assert_eq!(namespace.field("pvc/files", "/status/phase"), "Pending");
    namespace.delete("pv/on-dead-node");
    namespace.await_ready("pod/app");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn case_7_pods_that_are_not_root_can_write() {
    let namespace = Namespace::create("non-root");
    for name in ["fs-group", "sub-path"] {
        let mut pod = idle_pod(name, "busybox:1", Some(name));
        pod["spec"]["securityContext"] = json!({"runAsUser": 1234, "runAsGroup": 1234});
        match name {
            "fs-group" => pod["spec"]["securityContext"]["fsGroup"] = json!(2000),
            _ => pod["spec"]["containers"][0]["volumeMounts"][0]["subPath"] = json!("part"),
        }
        namespace.apply(&claim(name, "homelab", "1Gi"));
        start(&namespace, &pod);
    }
    let write = ["sh", "-c", "touch /data/file && stat -c %u:%g /data/file"];
    assert_eq!(namespace.exec("fs-group", &write).unwrap(), "1234:2000");
    assert_eq!(namespace.exec("sub-path", &write).unwrap(), "1234:1234");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn pods_of_a_shared_scratch_volume_share_its_node_and_its_data_goes_with_it() {
    let namespace = Namespace::create("scratch");
    let mut shared = claim("shared", "homelab-scratch", "1Gi");
    shared["spec"]["accessModes"] = json!(["ReadWriteMany"]);
    namespace.apply(&shared);
    let node = start(&namespace, &idle_pod("writer", "busybox:1", Some("shared")));
    let mut reader = preferring(other_node(&node), idle_pod("reader", "busybox:1", Some("shared")));
    reader["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"] = json!(true);
    assert_eq!(start(&namespace, &reader), node);

    namespace.exec("writer", &["sh", "-c", "echo hello > /data/file"]).unwrap();
    assert_eq!(namespace.exec("reader", &["cat", "/data/file"]).unwrap(), "hello");
    assert_has(&namespace.exec("reader", &["touch", "/data/other"]).unwrap_err(), "Read-only");

    assert!(pool_path(&node, "scratch/shared/file").exists());
    namespace.kubectl(&["delete", "pod/writer", "pod/reader", "pvc/shared"]);
    becomes(false, || pool_path(&node, "scratch/shared").exists());
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_mounts_outlive_an_upgrade_of_the_driver() {
    let (namespace, system) = (Namespace::create("restart"), Namespace::existing("homelab"));
    namespace.apply(&claim("files", "homelab", "1Gi"));
    let pod = idle_pod("app", "busybox:1", Some("files"));
    start(&namespace, &pod);
    let (drivers, app) =
        (["get", "pods", "--selector=app.kubernetes.io/name=homelab-csi", "-oname"], namespace.uid("pod/app"));
    let before = system.kubectl(&drivers);
    set_values("storage.trash.keep=48h");
    assert!(system.kubectl(&drivers).lines().all(|pod| !before.contains(pod)));
    assert_eq!(
        (namespace.uid("pod/app"), namespace.field("pod/app", "/status/containerStatuses/0/restartCount")),
        (app, json!(0))
    );
    namespace.exec("app", &["sh", "-c", "echo precious > /data/note"]).unwrap();
    system.kubectl(&["rollout", "status", "daemonset/homelab-csi", "--timeout=100s"]);
    namespace.delete("pod/app");
    start(&namespace, &pod);
    assert_eq!(namespace.exec("app", &["cat", "/data/note"]).unwrap(), "precious");
}

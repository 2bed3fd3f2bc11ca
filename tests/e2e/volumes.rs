//! Image volumes, growth, snapshots and accounting, through the real sidecars.

use std::process::Command;

use crate::prelude::*;

/// The lab's pools are plain folders, so limits and atomic snapshots come from images.
fn image_class(namespace: &Namespace) -> &str {
    namespace.apply(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": namespace.name},
        "provisioner": "homelab-operator-local-path", "parameters": {"backend": "image", "csi.storage.k8s.io/fstype": "xfs"},
        "allowVolumeExpansion": true, "volumeBindingMode": "WaitForFirstConsumer",
    }));
    &namespace.name
}

fn snapshot(namespace: &Namespace, name: &str, claim: &str, class: Option<&str>) -> String {
    namespace.apply(&json!({
        "apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot", "metadata": {"name": name},
        "spec": {"source": {"persistentVolumeClaimName": claim}, "volumeSnapshotClassName": class},
    }));
    format!("volumesnapshot/{name}")
}

fn kibibytes_of(quantity: &str) -> u64 {
    let digits = quantity.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|unit| *unit == &quantity[digits.len()..]).unwrap();
    (digits.parse::<u64>().unwrap() << (10 * power)) >> 10
}

fn restoring(mut claim: Value, snapshot: &str) -> Value {
    claim["spec"]["dataSource"] =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": snapshot});
    claim
}

#[test]
#[ignore = "needs a cluster: make test"]
fn case_12_a_mounted_claim_is_limited_grows_and_reports_its_usage() {
    let namespace = Namespace::create("growing");
    namespace.apply(&claim("files", image_class(&namespace), "300Mi"));
    let node = start(&namespace, &idle_pod("app", "busybox:1", Some("files")));
    assert_eq!(namespace.field(&volume_of(&namespace, "files"), "/spec/csi/volumeAttributes/sizeEnforced"), "true");
    let reserve = || namespace.exec("app", &["fallocate", "-l", "400M", "/data/file"]);
    assert_has(&reserve().unwrap_err(), "No space");

    namespace.patch("pvc/files", json!({"spec": {"resources": {"requests": {"storage": "1Gi"}}}}));
    await_capacity(&namespace, "pvc/files", "pod/app", "1Gi");
    reserve().unwrap();
    assert_eq!(namespace.field("pod/app", "/status/containerStatuses/0/restartCount"), 0);

    // The lab's kubelets ask every few seconds.
    let metric = r#"kubelet_volume_stats_capacity_bytes{namespace="growing",persistentvolumeclaim="files"} "#;
    eventually(|| {
        let metrics = namespace.kubectl(&["get", "--raw", &format!("/api/v1/nodes/{node}/proxy/metrics")]);
        let capacity = metrics.lines().find_map(|line| line.strip_prefix(metric)?.parse::<f64>().ok());
        capacity.filter(|bytes| (9e8..1.1e9).contains(bytes)).ok_or(capacity)
    });
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_block_claim_is_a_device_that_leaves_nothing_behind() {
    let namespace = Namespace::create("block");
    let (mut disk, mut pod) =
        (claim("disk", image_class(&namespace), "64Mi"), idle_pod("app", "busybox:1", Some("disk")));
    disk["spec"]["volumeMode"] = json!("Block");
    pod["spec"]["containers"][0]["volumeMounts"] = json!([]);
    pod["spec"]["containers"][0]["volumeDevices"] = json!([{"name": "data", "devicePath": "/dev/disk"}]);
    namespace.apply(&disk);
    let node = start(&namespace, &pod);
    namespace.exec("app", &["sh", "-c", "echo precious | dd of=/dev/disk conv=fsync"]).unwrap();
    assert!(std::fs::read(pool_path(&node, "block/disk")).unwrap().starts_with(b"precious\n"));
    namespace.patch("pvc/disk", json!({"spec": {"resources": {"requests": {"storage": "128Mi"}}}}));
    await_capacity(&namespace, "pvc/disk", "pod/app", "128Mi");
    assert_eq!(namespace.exec("app", &["blockdev", "--getsize64", "/dev/disk"]).unwrap(), (128 << 20).to_string());

    // The driver deletes no image that still has a device.
    namespace.kubectl(&["delete", "pod/app", "pvc/disk"]);
    becomes(false, || pool_path(&node, "block/disk").exists());
}

#[test]
#[ignore = "needs a cluster: make test"]
fn case_14_restores_and_clones_land_on_their_sources_node() {
    let namespace = Namespace::create("copies");
    namespace.apply(&claim("source", "homelab-scratch", "1Gi"));
    let home = start(&namespace, &idle_pod("source", "busybox:1", Some("source")));
    namespace.exec("source", &["sh", "-c", "echo precious > /data/note"]).unwrap();
    let taken = snapshot(&namespace, "first", "source", None);
    becomes(true, || namespace.field(&taken, "/status/readyToUse"));

    let mut clone = claim("clone", "homelab-scratch", "1Gi");
    clone["spec"]["dataSource"] = json!({"kind": "PersistentVolumeClaim", "name": "source"});
    for (name, copy) in [("clone", clone), ("restore", restoring(claim("restore", "homelab-scratch", "2Gi"), "first"))]
    {
        namespace.apply(&copy);
        assert_eq!(start(&namespace, &preferring(other_node(&home), idle_pod(name, "busybox:1", Some(name)))), home);
        namespace.await_event(name, "so the claim was sent there");
        assert_eq!(namespace.exec(name, &["cat", "/data/note"]).unwrap(), "precious");
    }

    let data = pool_path(&home, ".homelab/snapshots").join(text(&namespace.field(
        &format!("volumesnapshotcontent/{}", text(&namespace.field(&taken, "/status/boundVolumeSnapshotContentName"))),
        "/status/snapshotHandle",
    )));
    assert!(data.join("note").exists());
    namespace.delete(&taken);
    becomes(false, || data.exists());
}

#[test]
#[ignore = "needs a cluster: make test"]
fn postgres_under_load_recovers_from_a_snapshot_with_all_that_it_had_committed() {
    let namespace = bare_environment("ledger", json!({}));
    let spec = json!({"environment": "ledger", "storage": {"storageClass": image_class(&namespace)}});
    let server = |name: &str| {
        namespace.apply(&resource("PostgresCluster", name, spec.clone()));
        let server = Postgres { namespace: namespace.clone(), name: name.into() };
        namespace.await_ready(&server.object());
        server
    };
    namespace.apply(&json!({
        "apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotClass", "metadata": {"name": "atomic"},
        "driver": "homelab-operator-local-path", "deletionPolicy": "Delete", "parameters": {"atomic": "required"},
    }));
    let live = server("live");
    live.admin("postgres", "CREATE TABLE rows (id int PRIMARY KEY, filler text)");
    let count = |server: &Postgres| server.admin("postgres", "SELECT count(*) FROM rows").parse::<u32>().unwrap();

    let committed = std::thread::scope(|scope| {
        let load = "DO $$ BEGIN FOR id IN 1..100000 LOOP INSERT INTO rows VALUES (id, repeat('x', 500)); COMMIT; \
                    PERFORM pg_sleep(0.002); END LOOP; END $$";
        let writer = scope.spawn(|| namespace.exec(&live.pod(), &["psql", "-U", "postgres", "-c", load]));
        let committed = eventually(|| Some(count(&live)).filter(|rows| *rows > 200).ok_or("too few rows"));
        let taken = snapshot(&namespace, "busy", "live-live-0", Some("atomic"));
        becomes(true, || namespace.field(&taken, "/status/readyToUse"));
        assert!(!writer.is_finished());
        live.admin("postgres", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'DO%'");
        committed
    });

    // A StatefulSet uses a claim that already has the name it wants.
    namespace.apply(&restoring(claim("copy-copy-0", "ledger", "1Gi"), "busy"));
    let copy = server("copy");
    assert_has(&namespace.kubectl(&["logs", &copy.pod()]), "automatic recovery in progress");
    let recovered = count(&copy);
    assert!((committed..=count(&live)).contains(&recovered), "{recovered} of {committed}");
    assert_eq!(copy.admin("postgres", "SET enable_seqscan = off; SELECT max(id) FROM rows"), recovered.to_string());
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_with_accounting_pods_go_where_there_is_room_and_nodes_run_only_the_sidecars_that_are_on() {
    let (home, namespace) = (Namespace::existing("homelab"), Namespace::create("accounted"));
    let helm =
        |args: &[&str]| run(Command::new("helm").args(args).args(["--namespace=homelab", "--wait", "--timeout=2m"]));
    let chart = repository().join("charts/homelab");
    helm(&[
        "upgrade",
        "homelab",
        chart.to_str().unwrap(),
        "--reuse-values",
        "--set=snapshots.enabled=false,storage.accounting.enabled=true,storage.accounting.overcommit=10000",
    ]);
    assert_eq!(
        home.kubectl(&["get", "daemonset/homelab-csi", "--output=jsonpath={..containers[*].name}"]),
        "driver provisioner"
    );

    // Both nodes' pools are on this machine's disk, and each takes one such claim.
    let stat = rustix::fs::statvfs(directory()).unwrap();
    let kibibytes = ((stat.f_blocks * stat.f_frsize) >> 10) * 6000;
    let size = format!("{kibibytes}Ki");
    // What the scheduler is told lags by some seconds.
    let await_room_on = |nodes: usize| {
        becomes(nodes, || {
            let sizes = home.kubectl(&[
                "get",
                "csistoragecapacities",
                r#"--output=jsonpath={.items[?(@.storageClassName=="homelab")].capacity}"#,
            ]);
            sizes.split_whitespace().filter(|size| kibibytes_of(size) >= kibibytes).count()
        })
    };
    let pod = |name: &str| preferring("node1", idle_pod(name, "busybox:1", Some(name)));
    let nodes = [("first", 2), ("second", 1)].map(|(name, room)| {
        await_room_on(room);
        namespace.apply(&claim(name, "homelab", &size));
        start(&namespace, &pod(name))
    });
    assert_ne!(nodes[0], nodes[1]);
    await_room_on(0);
    namespace.apply(&claim("third", "homelab", &size));
    namespace.apply(&pod("third"));
    namespace.await_event("third", "2 node(s) did not have enough free storage");

    namespace.kubectl(&["delete", "pod/third", "pvc/third", "pod/second", "pvc/second"]);
    await_room_on(1);
    namespace.apply(&claim("second", "homelab", &size));
    assert_eq!(start(&namespace, &pod("second")), nodes[1]);
    helm(&["rollback", "homelab"]);
}

use std::{
    fs::{self, File},
    process::{Child, Command},
    thread::sleep,
};

use crate::prelude::*;

const SELECTOR: &str = "--selector=app.kubernetes.io/name=homelab-operator";

fn restart_operator() {
    let system = Namespace::existing("homelab");
    system.kubectl(&["delete", "pods", SELECTOR]);
    system.kubectl(&["rollout", "status", "deployment/homelab-operator", "--timeout=100s"]);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn nothing_is_written_at_rest_or_because_of_a_restart() {
    let _cluster = monopolize();
    let (postgres, namespace) = (&*COMMON, Namespace::create("resting"));
    database_with_row(&namespace, &database("app", "common/common"));
    let catalog = || {
        postgres.admin("postgres", "SELECT xmin FROM pg_authid UNION ALL SELECT xmin FROM pg_database UNION ALL SELECT xmin FROM pg_shdescription")
    };
    let writes = || {
        operator_writes().into_iter().filter(|write| {
            ["/common", "/resting", "customresourcedefinitions"].iter().any(|part| write.contains(part))
        })
    };
    let before = eventually(|| {
        let before = writes().count();
        sleep(Duration::from_secs(2));
        if writes().count() == before { Ok(before) } else { Err("still writing") }
    });
    assert!(before > 0, "the audit log shows no write at all");
    let (rows, pod) = (catalog(), postgres.namespace.uid(&postgres.pod()));

    restart_operator();
    sleep(RESYNC + Duration::from_secs(3));
    assert_eq!(writes().skip(before).collect::<Vec<_>>(), [""; 0]);
    assert_eq!((catalog(), postgres.namespace.uid(&postgres.pod())), (rows, pod));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn crds_are_upgraded_at_start_and_an_undecodable_object_stops_no_other() {
    let _cluster = monopolize();
    LazyLock::force(&COMMON);
    let namespace = Namespace::create("legacy");
    let crd = "crd/postgresdatabases.homelab.mortenolsen.pro";
    let lax = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": lax}, "subresources": {"status": {}}});
    namespace.patch(crd, json!({"spec": {"versions": [version]}}));
    eventually(|| namespace.try_apply(&database("broken", "Not/A/Ref")));

    restart_operator();
    eventually(|| {
        namespace
            .try_kubectl(&["create", "--dry-run=server", "--filename=-"], &database("x", "A").to_string())
            .err()
            .ok_or("accepted")
    });
    namespace.apply(&database("fine", "common/common"));
    namespace.await_ready("postgresdatabase/fine");
    assert_has(&namespace.await_stalled("postgresdatabase/broken", "InvalidSpec"), "Not/A/Ref");
    namespace.delete("postgresdatabase/broken");
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_second_instance_stands_by_until_the_first_is_gone() {
    let _cluster = monopolize();
    LazyLock::force(&COMMON);
    let (system, namespace) = (Namespace::existing("homelab"), Namespace::create("standby"));
    let log_path = directory().join("second-operator.log");
    let mut command = Command::new(program("homelab-operator"));
    let mut second = Process(command.stderr(File::create(&log_path).unwrap()).spawn().unwrap());
    let log = || fs::read_to_string(&log_path).unwrap();
    becomes(true, || log().contains("standing by"));
    namespace.apply(&database("first", "common/common"));
    namespace.await_ready("postgresdatabase/first");
    assert!(!log().contains("standby/first"), "{}", log());

    system.kubectl(&["scale", "deployment/homelab-operator", "--replicas=0"]);
    becomes("", || system.kubectl(&["get", "pods", SELECTOR, "--output=name"]));
    namespace.apply(&database("second", "common/common"));
    namespace.await_ready("postgresdatabase/second");
    assert_has(&log(), "standby/second");

    run(Command::new("kill").arg(second.0.id().to_string()));
    assert!(second.0.wait().unwrap().success());
    system.kubectl(&["scale", "deployment/homelab-operator", "--replicas=1"]);
    system.kubectl(&["rollout", "status", "deployment/homelab-operator", "--timeout=100s"]);
}

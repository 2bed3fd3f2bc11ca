use nix::sys::signal::Signal;

use crate::prelude::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn nothing_is_written_at_rest_or_because_of_a_restart() {
    let _cluster = monopolize();
    let (postgres, namespace) = (&*COMMON, Namespace::create("resting"));
    database_with_row(&namespace, &database("app", "common/common"));
    let catalog = || {
        postgres.admin("postgres", "SELECT xmin FROM pg_authid UNION ALL SELECT xmin FROM pg_database UNION ALL SELECT xmin FROM pg_shdescription")
    };
    let (rows, pod) = (catalog(), postgres.namespace.uid(&postgres.pod()));
    assert_eq!(writes_across_a_restart(&["/common", "/resting", "customresourcedefinitions"]), [""; 0]);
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

#[test]
#[ignore = "needs a cluster: make test"]
fn a_second_instance_stands_by_until_the_first_is_gone() {
    let _cluster = monopolize();
    LazyLock::force(&COMMON);
    let namespace = Namespace::create("standby");
    let mut second = LocalOperator::start(&[LAB_BOOTSTRAP]);
    becomes(true, || second.log().contains("standing by"));
    namespace.apply(&database("first", "common/common"));
    namespace.await_ready("postgresdatabase/first");
    assert!(!second.log().contains("standby/first"), "{}", second.log());

    let _paused = pause_operator();
    namespace.apply(&database("second", "common/common"));
    namespace.await_ready("postgresdatabase/second");
    assert_has(&second.log(), "standby/second");
    assert!(second.stop(Signal::SIGTERM).success());
}

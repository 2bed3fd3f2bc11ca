use nix::sys::signal::Signal;

use crate::prelude::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_nothing_is_written_at_rest_or_because_of_a_restart() {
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
fn alone_crds_are_upgraded_at_start_and_an_undecodable_object_stops_no_other() {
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
fn alone_a_second_instance_stands_by_until_the_first_is_gone() {
    LazyLock::force(&COMMON);
    let namespace = Namespace::create("standby");
    let mut second = LocalOperator::start(&[&lab_bootstrap(json!({}))]);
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

#[test]
#[ignore = "needs a cluster: make test"]
fn work_that_was_asked_for_while_postgres_was_away_is_done_when_it_is_back() {
    let postgres = Postgres::start("outage");
    let namespace = &postgres.namespace;
    database_with_row(namespace, &database("early", "outage"));
    // Its pod still looks ready, as it does for a while when its node hangs.
    let hba = |edit: &str| {
        let script = format!("sed -i '{edit}' $PGDATA/pg_hba.conf && pg_ctl reload");
        namespace.exec(&postgres.pod(), &["sh", "-c", &script]).unwrap()
    };
    hba("1i host all all 10.0.0.0/8 reject");
    namespace.apply(&database("late", "outage"));
    namespace.await_waiting("postgresdatabase/late", "rejects connection");
    namespace.patch("secret/early-postgres-database", json!({"stringData": {"password": "meanwhile"}}));
    hba("1d");
    namespace.delete(&postgres.pod());
    database_url(namespace, "late");
    becomes(true, || namespace.secret("early-postgres-database")["url"].contains(":meanwhile@"));
    await_row(&database_url(namespace, "early"));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_the_operator_converges_after_the_api_server_was_away_for_longer_than_its_lease() {
    LazyLock::force(&COMMON);
    let namespace = Namespace::create("blackout");
    let url = database_with_row(&namespace, &database("app", "common/common"));
    namespace.apply(&database("half-way", "common/common"));
    script("cluster", "stop", &["api"]);
    std::thread::sleep(Duration::from_secs(25));
    script("cluster", "start", &["api"]);

    namespace.delete("secret/app-postgres-database");
    namespace.apply(&database("after", "common/common"));
    for name in ["half-way", "after"] {
        database_url(&namespace, name);
    }
    assert_eq!(database_url(&namespace, "app"), url);
    await_row(&url);
}

use crate::prelude::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn bad_objects_are_refused_at_apply() {
    let _cluster = share();
    let namespace = Namespace::create("admission");
    let cluster = |name: &str, storage: Value| {
        resource("PostgresCluster", name, json!({"environment": "none", "storage": storage}))
    };
    let with = |mut manifest: Value, key: &str, value: Value| {
        manifest["spec"][key] = value;
        manifest
    };
    for (manifest, cause) in [
        (environment(&"e".repeat(36)), "at most 35 characters"),
        (environment("1st"), "must start with a letter"),
        (with(environment("e"), "domain", json!("https://lab.example.com")), "DNS name"),
        (with(environment("e"), "storage", json!({"location": "/data/../etc"})), "absolute path"),
        (cluster(&"c".repeat(53), json!({})), "at most 52 characters"),
        (cluster("c", json!({"size": "10 gigs"})), "must be a size"),
        (cluster("c", json!({"size": "100m"})), "must be a size"),
        (with(cluster("c", json!({})), "resources", json!({"limits": {"memory": "1GB"}})), "memory"),
        (database("d", "a/b/c"), "name or namespace/name"),
        (database(&"d".repeat(236), "a"), "at most 235 characters"),
        (with(database("d", "a"), "extensions", json!(["x\"; DROP"])), "name of a PostgreSQL extension"),
        (with(database("d", "a"), "deletionPolicy", json!("Drop")), "Retain"),
    ] {
        assert_has(&namespace.try_apply(&manifest).unwrap_err(), cause);
    }

    namespace.apply(&resource("PostgresCluster", "c", json!({"environment": "none"})));
    assert_eq!(namespace.field("postgrescluster/c", "/spec/storage/size"), "1Gi");
    assert_has(&namespace.try_apply(&cluster("c", json!({"size": "500Mi"}))).unwrap_err(), "cannot shrink");
    assert_has(&namespace.try_apply(&cluster("c", json!({"storageClass": "other"}))).unwrap_err(), "cannot change");
    namespace.await_waiting("postgrescluster/c", "Environment admission/none does not exist");
    assert_has(&namespace.kubectl(&["get", "homelab"]), "NotFound");
}

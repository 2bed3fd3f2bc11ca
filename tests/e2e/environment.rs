use crate::prelude::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn an_environment_keeps_its_class_and_label_and_leaves_its_data() {
    let _cluster = share();
    let postgres = Postgres::start("keeper");
    let namespace = &postgres.namespace;
    let class = namespace.get("storageclass/keeper-retain");
    assert_eq!(class["reclaimPolicy"], "Retain");
    assert_eq!(class["parameters"], json!({"storageLocation": "/data/volumes/keeper"}));

    namespace.kubectl(&["label", "namespace/keeper", "istio-injection-"]);
    becomes("enabled", || namespace.field("namespace/keeper", "/metadata/labels/istio-injection"));
    namespace.delete("storageclass/keeper-retain");
    assert_eq!(namespace.get("storageclass/keeper-retain")["parameters"], class["parameters"]);

    let pod = namespace.uid(&postgres.pod());
    namespace.patch("environment/keeper", json!({"spec": {"storage": {"location": "/data/volumes/moved"}}}));
    becomes("/data/volumes/moved", || namespace.field("storageclass/keeper-retain", "/parameters/storageLocation"));
    namespace.await_event("keeper", "Existing volumes stay in /data/volumes/keeper");
    assert_eq!(namespace.uid(&postgres.pod()), pod);

    postgres.admin("postgres", "CREATE TABLE notes AS SELECT 1 AS id, 'precious' AS note");
    namespace.delete("environment/keeper");
    assert_eq!(namespace.try_get("storageclass/keeper-retain"), None);
    namespace.await_gone(&postgres.pod());
    namespace.await_gone(&format!("secret/{}", postgres.name));
    assert_eq!(namespace.field(&postgres.claim(), "/status/phase"), "Bound");

    // The new Secret has a new password, which the kept data must accept.
    await_row(&Postgres::start("keeper").admin_url());
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_class_of_someone_elses_is_a_conflict_until_it_is_handed_over() {
    let _cluster = share();
    let (first, second) = (Namespace::create("twin-a"), Namespace::create("twin-b"));
    // As the original operator made it.
    first.apply(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "twin-retain"},
        "provisioner": "homelab-operator-local-path",
        "parameters": {"storageLocation": "/data/volumes/twin", "reclaimPolicy": "Retain"},
    }));
    first.apply(&environment("twin"));
    assert_has(&first.await_stalled("environment/twin", "Conflict"), "homelab.mortenolsen.pro/adopt=true");
    assert_eq!(first.field("storageclass/twin-retain", "/reclaimPolicy"), "Delete");
    first.annotate("storageclass/twin-retain", "adopt", "true");
    becomes("Retain", || first.field("storageclass/twin-retain", "/reclaimPolicy"));

    second.apply(&environment("twin"));
    second.annotate("environment/twin", "adopt", "true");
    assert_has(&second.await_stalled("environment/twin", "Conflict"), "belongs to Environment twin-a/twin");
    assert_eq!(second.try_get("postgrescluster/twin-postgres-cluster"), None);
    let class = first.uid("storageclass/twin-retain");
    second.delete("environment/twin");
    assert_eq!(first.uid("storageclass/twin-retain"), class);
    first.delete("environment/twin");
}

use crate::prelude::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn an_environment_keeps_its_class_and_leaves_its_data() {
    let postgres = Postgres::start("keeper");
    let namespace = &postgres.namespace;
    let class = namespace.get("storageclass/keeper-retain");
    assert_eq!(class["reclaimPolicy"], "Retain");
    assert_eq!(class["parameters"], json!({"storageLocation": "/data/volumes/keeper"}));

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

#[test]
#[ignore = "needs a cluster: make test"]
fn an_environment_keeps_its_gateway_certificate_and_quota() {
    let namespace = bare_environment("ingress", json!({"quota": {"pods": 10, "requests.storage": "10240Mi"}}));
    let home = Namespace::existing("homelab");
    namespace.await_ready("environment/ingress");
    assert_eq!(
        namespace.field("resourcequota/ingress", "/spec/hard"),
        json!({"pods": "10", "requests.storage": "10Gi"})
    );
    assert_comes_back(&namespace, "gateways.networking.istio.io/ingress");
    assert_undone(&home, "certificate/ingress-tls", "/spec/dnsNames", json!(["other.example.com"]));

    std::thread::sleep(Duration::from_millis(1100));
    let copycat = bare_environment("copycat", json!({"domain": "ingress.example.com"}));
    assert_has(&copycat.await_stalled("environment/copycat", "Conflict"), "belongs to Environment ingress/ingress");
    assert_eq!(copycat.try_get("gateways.networking.istio.io/copycat"), None);

    namespace.patch(
        "environment/ingress",
        json!({"spec": {"quota": null, "tls": {"issuer": null, "secretName": "own-tls"}}}),
    );
    namespace.await_waiting("environment/ingress", "Secret homelab/own-tls does not exist");
    assert_eq!((home.try_get("certificate/ingress-tls"), namespace.try_get("resourcequota/ingress")), (None, None));
    home.apply(&tls_secret("own-tls", "*.ingress.example.com", 2099));
    namespace.await_ready("environment/ingress");
    assert_eq!(
        namespace.field("gateways.networking.istio.io/ingress", "/spec/servers/1/tls/credentialName"),
        "own-tls"
    );

    namespace.patch("environment/ingress", json!({"spec": {"tls": {"issuer": "homelab-ca", "secretName": null}}}));
    home.get("certificate/ingress-tls");
    namespace.delete("environment/ingress");
    assert_eq!(home.try_get("certificate/ingress-tls"), None);
    copycat.await_ready("environment/copycat");
    assert!(home.try_get("secret/own-tls").is_some() && home.try_get("namespace/ingress").is_some());
}

#[test]
#[ignore = "needs a cluster: make test"]
fn only_allowed_namespaces_get_services_and_only_those_with_a_database_reach_postgres() {
    let namespace =
        bare_environment("gated", json!({"postgres": {"enabled": true}, "allowedNamespaces": ["friend", "idle"]}));
    let (friend, stranger) = (Namespace::create("friend"), Namespace::create("stranger"));
    for app in [&friend, &stranger] {
        app.apply(&database("app", "gated/gated"));
        app.apply(&destination("app"));
        app.apply(&route("app", "gated/gated", &app.name));
    }
    for kind in ["postgresdatabase/app", "httpservice/app"] {
        friend.await_ready(kind);
        assert_has(&stranger.await_stalled(kind, "NotAllowed"), "does not list stranger");
    }
    let selector = |names: &[&str]| json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]});
    let operator = json!({"namespaceSelector": selector(&["homelab"]), "podSelector": {"matchLabels": {"app.kubernetes.io/name": "homelab-operator"}}});
    let peers = || namespace.field("networkpolicy/gated-postgres-cluster", "/spec/ingress/0/from");
    becomes(json!([operator, {"namespaceSelector": selector(&["friend"])}]), peers);

    namespace.patch("environment/gated", json!({"spec": {"allowedNamespaces": []}}));
    friend.await_stalled("httpservice/app", "NotAllowed");
    assert_eq!(friend.try_get("virtualservice/app-virtual-service"), None);
    becomes(json!([operator]), peers);

    namespace.patch("environment/gated", json!({"spec": {"postgres": {"enabled": false}}}));
    namespace.await_gone("statefulset/gated-postgres-cluster");
    assert_eq!(namespace.field("pvc/gated-postgres-cluster-gated-postgres-cluster-0", "/status/phase"), "Bound");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_namespace_gets_sidecars_only_while_an_environment_in_it_uses_istio_and_wants_them() {
    let namespace = bare_environment("mesh", json!({"sidecarInjection": null}));
    let label = || namespace.field("namespace/mesh", "/metadata/labels/istio-injection");
    let change = |spec: Value| {
        namespace.patch("environment/mesh", json!({"spec": spec}));
        namespace.await_ready("environment/mesh");
        label()
    };
    becomes("enabled", label);
    namespace.kubectl(&["label", "namespace/mesh", "istio-injection-"]);
    becomes("enabled", label);
    assert_eq!(change(json!({"sidecarInjection": false})), Value::Null);
    assert_eq!(change(json!({"sidecarInjection": true})), "enabled");
    assert_eq!(change(json!({"gateway": Via::Traefik.spec()})), Value::Null);

    // A label that the user set is theirs, until the Environment says no in so many words.
    namespace.kubectl(&["label", "namespace/mesh", "istio-injection=enabled"]);
    assert_eq!(change(json!({"sidecarInjection": null})), "enabled");
    assert_eq!(change(json!({"sidecarInjection": false})), Value::Null);

    let neighbour = json!({"postgres": {"enabled": false}, "sidecarInjection": null});
    namespace.apply(&with(environment("mesh-neighbour"), neighbour));
    becomes("enabled", label);
    assert_eq!(change(json!({"domain": "renamed-mesh.example.com"})), "enabled");
    namespace.delete("environment/mesh-neighbour");
    becomes(Value::Null, label);
}

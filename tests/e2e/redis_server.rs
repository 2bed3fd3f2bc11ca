use crate::prelude::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn redis_gains_a_password_and_keeps_its_data() {
    let namespace = Namespace::create("cache");
    let mut client = idle_pod("client", "redis:7.4.7", None);
    client["spec"]["containers"][0]["command"] = json!(["redis-server", "--dir", "/tmp"]);
    namespace.apply(&client);
    namespace.apply(
        &json!({"apiVersion": "homelab.mortenolsen.pro/v1", "kind": "RedisServer", "metadata": {"name": "cache"}}),
    );
    let redis = |url: &str, command: &[&str]| {
        // A call that the Service still sends to the last pod would hang for two minutes.
        namespace
            .exec("client", &[&["timeout", "5", "redis-cli", "-e", "--no-auth-warning", "-u", url], command].concat())
    };
    let pods = || namespace.kubectl(&["get", "pods", "--selector=app=cache", "--output=name"]);
    let open = "redis://cache.cache.svc.cluster.local:6379";
    namespace.await_ready("redisserver/cache");
    assert_eq!(eventually(|| redis(open, &["ping"])), "PONG");
    assert_eq!(namespace.field(&pods(), "/spec/securityContext/runAsNonRoot"), true);

    namespace.patch("redisserver/cache", json!({"spec": {"auth": true, "persistence": {}}}));
    namespace.await_ready("redisserver/cache");
    let secret = namespace.secret("cache-redis");
    assert_eq!(secret.keys().collect::<Vec<_>>(), ["host", "password", "port", "url"]);
    eventually(|| redis(&secret["url"], &["set", "note", "precious"]));
    assert_has(&redis(open, &["get", "note"]).unwrap_err(), "NOAUTH");

    // Neither a change that the pod does not read nor a repair restarts it.
    let pod = pods();
    namespace.patch("redisserver/cache", json!({"spec": {"allowedNamespaces": ["other"]}}));
    becomes(json!(["cache", "other"]), || {
        namespace.field("networkpolicy/cache", "/spec/ingress/0/from/0/namespaceSelector/matchExpressions/0/values")
    });
    assert_comes_back(&namespace, "networkpolicy/cache");
    assert_undone(&namespace, "service/cache", "/spec/ports/0/targetPort", json!(1));
    assert_eq!(pods(), pod);

    namespace.patch("secret/cache-redis", json!({"stringData": {"password": "--port 1 \"$(x)\"@"}}));
    becomes(true, || namespace.secret("cache-redis")["url"] != secret["url"]);
    assert_eq!(eventually(|| redis(&namespace.secret("cache-redis")["url"], &["get", "note"])), "precious");

    assert_undone(&namespace, "deployment/cache", "/spec/replicas", json!(0));
    assert_comes_back(&namespace, "deployment/cache");
    namespace.delete("redisserver/cache");
    becomes("", pods);
    namespace.apply(&resource("RedisServer", "cache", json!({"persistence": {}})));
    assert_eq!(eventually(|| redis(open, &["get", "note"])), "precious");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn the_originals_deployment_can_be_adopted() {
    let namespace = Namespace::create("old-cache");
    namespace.kubectl(&["create", "deployment", "cache", "--image=redis:7.4.7"]);
    namespace.apply(&resource("RedisServer", "cache", json!({})));
    namespace.await_stalled("redisserver/cache", "Conflict");
    namespace.annotate("deployment/cache", "adopt", "true");
    namespace.await_ready("redisserver/cache");
    assert_eq!(namespace.field("deployment/cache", "/spec/strategy"), json!({"type": "Recreate"}));
    namespace.delete("redisserver/cache");
}

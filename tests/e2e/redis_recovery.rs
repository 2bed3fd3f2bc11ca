//! Redis under a memory limit, on damaged files and on a node in trouble, and what its status says meanwhile.

use crate::prelude::*;

const SERVER: &str = "redisserver/small";

#[test]
#[ignore = "needs a cluster: make test"]
fn redis_stays_within_its_limit_keeps_a_second_server_out_and_names_each_cure() {
    let namespace = Namespace::create("small-cache");
    let set = |resources: Value| {
        namespace.apply(&resource("RedisServer", "small", json!({"persistence": {}, "resources": resources})));
    };
    let run = |script: &str| namespace.exec("deployment/small", &["sh", "-c", script]).unwrap();
    set(json!({"limits": {"memory": "64Mi"}}));
    namespace.await_ready(SERVER);
    assert_has(&run("for i in $(seq 100); do redis-cli setrange k$i 1000000 x; done"), "OOM command not allowed");
    let keys = run("redis-cli dbsize");

    let spec = namespace.field("deployment/small", "/spec/template/spec");
    namespace.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "second"}, "spec": spec}));
    becomes(true, || namespace.field("pod/second", "/status").to_string().contains("another Redis server"));
    namespace.delete("pod/second");

    run("head -c 512 /dev/zero >>/data/appendonlydir/appendonly.aof.1.incr.aof");
    set(json!({"limits": {"memory": "20Mi"}}));
    assert_has(&namespace.await_stalled(SERVER, "OutOfMemory"), "raise limits.memory");
    set(json!({"requests": {"cpu": 999}}));
    namespace.await_waiting(SERVER, "too little cpu is free");
    set(json!({}));
    namespace.await_ready(SERVER);
    assert_eq!((run("redis-cli dbsize"), run("cat /data/damaged/*.tail | wc -c")), (keys, "512".into()));

    run("echo damaged >/data/appendonlydir/appendonly.aof.1.base.rdb");
    namespace.kubectl(&["delete", "pods", "--selector=app=small"]);
    let refusal = namespace.await_stalled(SERVER, "DamagedData");
    namespace.kubectl(&refusal.split_once("kubectl ").unwrap().1.split(' ').collect::<Vec<_>>());
    namespace.await_ready(SERVER);
    assert_eq!(run("redis-cli dbsize"), "0");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_a_cordoned_node_and_a_failed_mount_are_named() {
    let namespace = Namespace::create("stuck-cache");
    namespace.apply(&resource("RedisServer", "small", json!({"persistence": {}})));
    namespace.await_ready(SERVER);
    let node = namespace.kubectl(&["get", "pods", "--output=jsonpath={..spec.nodeName}"]);
    namespace.kubectl(&["cordon", &node]);
    namespace.kubectl(&["delete", "pods", "--all"]);
    namespace.await_waiting(SERVER, &format!("cannot start yet: node {node} is cordoned (kubectl uncordon {node})"));

    let [place, away] = ["small-redis", "away"].map(|name| pool_path(&node, &format!("stuck-cache/{name}")));
    std::fs::rename(&place, &away).unwrap();
    namespace.kubectl(&["uncordon", &node]);
    namespace.await_waiting(SERVER, "its volume does not mount");
    std::fs::rename(away, place).unwrap();
    namespace.await_ready(SERVER);
}

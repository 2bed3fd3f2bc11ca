//! A RedisServer's children.

use homelab_api::{
    ApiKind, ObjectName,
    kinds::redis_server::{PORT, RedisServer},
};
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::json;

use crate::{
    kinds::shared::workload,
    runtime::{
        Child, Owner, Replace,
        secret::{self, url_part},
    },
};

const IMAGE: &str = "docker.io/library/redis:7.4.7";

pub fn secret(redis: &RedisServer, host: &str, password: &str) -> Child {
    let url = format!("redis://default:{}@{host}:{PORT}", url_part(password));
    secret::child(
        &redis.part_name(),
        [("host", host), ("port", &PORT.to_string()), ("password", password), ("url", &url)],
    )
}

pub fn deployment(redis: &RedisServer, owner: &Owner, password: Option<&str>) -> Child {
    let part = redis.part_name().name;
    let mut command = vec!["redis-server", "--dir", "/data", "--protected-mode", "no", "--save", ""];
    let mut data = json!({"name": "data", "emptyDir": {}});
    if redis.spec.persistence.is_some() {
        command.extend(["--appendonly", "yes"]);
        data = json!({"name": "data", "persistentVolumeClaim": {"claimName": part}});
    }
    // redis-cli reads this variable too, so the probes need nothing more.
    let variable = password
        .map(|_| json!({"name": "REDISCLI_AUTH", "valueFrom": {"secretKeyRef": {"name": part, "key": "password"}}}));
    if password.is_some() {
        command.extend(["--requirepass", "$(REDISCLI_AUTH)"]);
    }
    // Without -e an error reply, such as the one during loading, would count as success.
    let ping = json!({"command": ["redis-cli", "-e", "ping"]});
    let container = json!({
        "name": "redis",
        "image": redis.spec.image.as_deref().unwrap_or(IMAGE),
        "command": command,
        "env": [variable],
        "ports": [{"name": "redis", "containerPort": PORT, "protocol": "TCP"}],
        "resources": redis.spec.resources,
        "startupProbe": {"exec": ping, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 600},
        "readinessProbe": {"exec": ping, "periodSeconds": 10, "timeoutSeconds": 5},
        "livenessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 30, "timeoutSeconds": 5},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    let spec = json!({
        "replicas": 1,
        // Two servers must never share the data.
        "strategy": {"type": "Recreate"},
        "selector": workload::selector(owner),
        "template": workload::pod_template(owner, password.as_slice(), container, json!([data])),
    });
    // An adopted Deployment has rolling-update settings that nobody manages, and Recreate forbids them.
    Child::new(ApiKind::of::<Deployment>().named(&ObjectName::of(redis)), json!({"spec": spec}))
        .replaceable(Replace::KeepingPods)
}

//! A PostgresCluster's children, and what its pod's state means.

use std::collections::BTreeMap;

use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
use kube::ResourceExt;
use serde_json::json;

use super::{PORT, PostgresCluster};
use crate::{
    frame::{Child, Halt, Outcome, Replace, api, lineage::Owner},
    kinds::workload,
    postgres::Login,
    secret,
    types::ObjectName,
};

const DEFAULT_IMAGE: &str = "docker.io/library/postgres:17";
const START: &str = include_str!("start.sh");
/// The exit code with which the start script refuses the data.
const REFUSED: i32 = 78;
const VOLUME: &str = "/var/lib/postgresql/data";
const SOCKETS: &str = "/var/run/postgresql";
const ADMIN_SECRET: &str = "/etc/homelab/admin";

/// The extensions that PostgreSQL lets any database owner install.
pub const TRUSTED_EXTENSIONS: [&str; 20] = [
    "btree_gin",
    "btree_gist",
    "citext",
    "cube",
    "dict_int",
    "fuzzystrmatch",
    "hstore",
    "intarray",
    "isn",
    "lo",
    "ltree",
    "pg_trgm",
    "pgcrypto",
    "seg",
    "tablefunc",
    "tcn",
    "tsm_system_rows",
    "tsm_system_time",
    "unaccent",
    "uuid-ossp",
];

impl PostgresCluster {
    pub fn allowed_extensions(&self) -> Vec<String> {
        match &self.spec.server.allowed_extensions {
            Some(listed) => listed.iter().map(ToString::to_string).collect(),
            None => TRUSTED_EXTENSIONS.map(Into::into).into(),
        }
    }

    pub fn image(&self) -> &str {
        self.spec.server.image.as_deref().unwrap_or(DEFAULT_IMAGE)
    }

    pub(super) fn pod(&self) -> ObjectName {
        ObjectName::of(self).with_suffix("0")
    }

    pub(super) fn claim(&self) -> ObjectName {
        ObjectName::of(self).with_suffix(&self.pod().name)
    }
}

pub fn secret(name: &ObjectName, host: &str, admin: &Login) -> Child {
    let data = [
        ("host", host),
        ("port", &PORT.to_string()),
        ("username", &admin.user),
        ("password", &admin.password),
        ("database", &admin.database),
    ];
    secret::child(name, data)
}

pub fn services(owner: &Owner) -> [Child; 2] {
    let name = &owner.address.object;
    [
        workload::service(owner, name, "postgres", PORT, false),
        workload::service(owner, &name.with_suffix("headless"), "postgres", PORT, true),
    ]
}

pub fn network_policy(cluster: &PostgresCluster, owner: &Owner, operator_namespace: &str, users: &[String]) -> Child {
    let operator = json!({
        "namespaceSelector": crate::types::namespace_selector(&[operator_namespace]),
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "homelab-operator"}},
    });
    let backups = json!({"podSelector": {"matchLabels": BTreeMap::from(owner.identity())}});
    let others = [operator].into_iter().chain(cluster.spec.server.backup.is_some().then_some(backups));
    workload::network_policy(owner, PORT, &users.iter().map(String::as_str).collect(), others.collect())
}

pub fn stateful_set(cluster: &PostgresCluster, owner: &Owner, class: &str, admin: &Login) -> Child {
    let (name, server) = (cluster.name_any(), &cluster.spec.server);
    let accepting = json!({"command": ["pg_isready", "--quiet", "--host=127.0.0.1", "--username=postgres"]});
    // Killing a server that is busy, recovering or out of space would not help it, so liveness asks only whether
    // the postmaster runs.
    let running = json!({"command": ["pg_ctl", "status", "--silent"]});
    let container = json!({
        "name": "postgres",
        "image": cluster.image(),
        "command": ["sh", "-c", START],
        "env": [
            {"name": "PGDATA", "value": format!("{VOLUME}/pgdata")},
            {"name": "PGHOST", "value": SOCKETS},
            {"name": "ADMIN_SECRET", "value": ADMIN_SECRET},
            {"name": "TERMINATION_LOG", "value": "/dev/termination-log"},
        ],
        "ports": [{"name": "postgres", "containerPort": PORT, "protocol": "TCP"}],
        "resources": server.resources,
        // Crash recovery gets an hour.
        "startupProbe": {"exec": accepting, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 3600},
        "readinessProbe": {"exec": accepting, "periodSeconds": 5, "timeoutSeconds": 5},
        "livenessProbe": {"exec": running, "periodSeconds": 30, "timeoutSeconds": 10, "failureThreshold": 6},
        // SIGTERM alone would wait for every client to leave, and end in SIGKILL.
        "lifecycle": {"preStop": {"exec": {"command": ["pg_ctl", "stop", "--mode=fast", "--no-wait"]}}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": name, "mountPath": VOLUME},
            {"name": "homelab-admin", "mountPath": ADMIN_SECRET, "readOnly": true},
            {"name": "homelab-sockets", "mountPath": SOCKETS},
            {"name": "homelab-shm", "mountPath": "/dev/shm"},
            {"name": "homelab-tmp", "mountPath": "/tmp"},
        ],
    });
    let volumes = json!([
        {"name": "homelab-admin", "secret": {"secretName": name, "defaultMode": 0o440}},
        {"name": "homelab-sockets", "emptyDir": {}},
        {"name": "homelab-shm", "emptyDir": {"medium": "Memory"}},
        {"name": "homelab-tmp", "emptyDir": {}},
    ]);
    let spec = json!({
        "replicas": 1,
        "serviceName": name,
        "selector": workload::selector(owner),
        "template": workload::pod_template(owner, &[&admin.user, &admin.password], container, volumes),
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
        "volumeClaimTemplates": [{
            "metadata": {"name": name},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": class,
                "resources": {"requests": {"storage": server.storage.size}},
            },
        }],
    });
    Child::new(api::of::<StatefulSet>().named(&ObjectName::of(cluster)), json!({"spec": spec}))
        .replaceable(Replace::KeepingPods)
}

/// The pod's address, if it takes connections.
pub fn address_of(pod: &Pod) -> Outcome<String> {
    let name = ObjectName::of(pod);
    let status = pod.status.clone().unwrap_or_default();
    let container = status.container_statuses.iter().flatten().next();
    if pod.metadata.deletion_timestamp.is_some() {
        return Err(Halt::waiting("Restarting", format!("Pod {name} is shutting down")));
    }
    if let (Some(true), Some(address)) = (container.map(|container| container.ready), status.pod_ip) {
        return Ok(address);
    }
    let states = container.into_iter().flat_map(|container| [&container.state, &container.last_state]).flatten();
    if let Some(exit) = states.filter_map(|state| state.terminated.as_ref()).next().filter(|exit| exit.exit_code != 0) {
        let message = exit.message.as_deref().unwrap_or_default().trim();
        return Err(match exit.exit_code {
            REFUSED => Halt::stalled("IncompatibleData", message),
            code => {
                let last_line = message.lines().next_back().or(exit.reason.as_deref()).unwrap_or_default();
                Halt::waiting("Crashed", format!("Pod {name} exited with code {code}: {last_line}"))
            }
        });
    }
    let waiting = container.and_then(|container| container.state.as_ref()?.waiting.as_ref()?.message.clone());
    let unscheduled =
        status.conditions.into_iter().flatten().find(|found| found.type_ == "PodScheduled" && found.status == "False");
    Err(match waiting.or(unscheduled.and_then(|condition| condition.message)) {
        Some(why) => Halt::waiting("Starting", format!("Pod {name} cannot start yet: {why}")),
        None => Halt::waiting("Starting", format!("Pod {name} is starting")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubelet_finds_nothing_to_expand_in_the_start_script() {
        assert!(!START.contains("$$"));
        assert!(
            ["PGDATA", "PGHOST", "ADMIN_SECRET", "TERMINATION_LOG"]
                .iter()
                .all(|name| !START.contains(&format!("$({name})")))
        );
    }
}

//! From a cluster as the original operator and k3s's local-path provisioner leave it.

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown},
    path::PathBuf,
    process::{Command, Stdio},
};

use nix::sys::signal::Signal;

use crate::prelude::*;

const ORIGINAL: &str = "homelab-operator-local-path";
const NODE: &str = "node2";
const POSTGRES: &str = "old-postgres-cluster";
const AUTHENTIK: &str = "old-authentik-server";

fn on_node(path: &str) -> PathBuf {
    directory().join(NODE).join(path.trim_start_matches('/'))
}

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (json!(api_version), json!(kind));
    rest["metadata"]["name"] = json!(name);
    rest
}

fn secret(name: &str, data: Value) -> Value {
    object("v1", "Secret", name, json!({"stringData": data}))
}

/// A bound claim on a hostPath volume, and the inode of its directory.
fn host_volume(namespace: &Namespace, name: &str, class: &str, provisioner: &str, path: &str) -> u64 {
    let (volume, is_original) = (format!("pv-old-{name}"), provisioner.starts_with("homelab"));
    let here = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}]});
    let spec = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": class,
        "hostPath": {"path": path, "type": "DirectoryOrCreate"},
        "persistentVolumeReclaimPolicy": if is_original { "Retain" } else { "Delete" },
        "nodeAffinity": (!is_original).then(|| json!({"required": {"nodeSelectorTerms": [here]}})),
    });
    let metadata = json!({"annotations": {"pv.kubernetes.io/provisioned-by": provisioner}});
    namespace.apply(&object("v1", "PersistentVolume", &volume, json!({"metadata": metadata, "spec": spec})));
    namespace.apply(&with(claim(name, class, "1Gi"), json!({"volumeName": volume})));
    fs::create_dir_all(on_node(path)).unwrap();
    fs::write(on_node(path).join("note"), name).unwrap();
    fs::metadata(on_node(path)).unwrap().ino()
}

fn original_postgres(namespace: &Namespace) -> u64 {
    let path = format!("/data/volumes/old/old/{POSTGRES}-{POSTGRES}-0");
    let inode = host_volume(namespace, &format!("{POSTGRES}-{POSTGRES}-0"), "old-retain", ORIGINAL, &path);
    fs::create_dir(on_node(&path).join("pgdata")).unwrap();
    chown(on_node(&path).join("pgdata"), Some(999), Some(999)).unwrap();
    // What the official image's entry point does.
    let start = "test -e $PGDATA/PG_VERSION || { echo former >/tmp/password; initdb -U postgres --pwfile=/tmp/password; \
                 echo host all all all scram-sha-256 >>$PGDATA/pg_hba.conf; }; exec postgres -h '*' -k /tmp";
    let container = json!({
        "name": POSTGRES, "image": "postgres:17", "command": ["sh", "-c", start], "securityContext": {"runAsUser": 999},
        "env": [{"name": "PGDATA", "value": "/var/lib/postgresql/data/pgdata"}],
        "volumeMounts": [{"name": POSTGRES, "mountPath": "/var/lib/postgresql/data"}],
    });
    let labels = json!({"app": POSTGRES});
    let spec = json!({
        "serviceName": POSTGRES, "selector": {"matchLabels": labels}, "volumeClaimTemplates": [claim(POSTGRES, "old-retain", "1Gi")],
        "template": preferring(NODE, json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}})),
    });
    namespace.apply(&secret(POSTGRES, json!({"username": "postgres", "password": "former", "database": POSTGRES})));
    namespace.apply(&object("apps/v1", "StatefulSet", POSTGRES, json!({"spec": spec})));
    namespace.apply(&object(
        "v1",
        "Service",
        POSTGRES,
        json!({"spec": {"selector": labels, "ports": [{"port": 5432}]}}),
    ));
    let users = "CREATE TABLE authentik_core_user (id serial, username text); INSERT INTO authentik_core_user VALUES (1, 'ada')";
    eventually(|| psql(&format!("postgresql://postgres:former@{POSTGRES}.old/postgres"), users));
    inode
}

fn original_services(namespace: &Namespace) {
    let labels = json!({"app": "old-redis-server"});
    let container = json!({"name": "old-redis-server", "image": "redis:7.4.7"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    namespace.apply(&object("apps/v1", "Deployment", "old-redis-server", json!({"spec": spec})));
    let init = json!({"AUTHENTIK_BOOTSTRAP_TOKEN": "token", "AUTHENTIK_BOOTSTRAP_PASSWORD": "password", "AUTHENTIK_SECRET_KEY": "key"});
    namespace.apply(&secret(&format!("{AUTHENTIK}-init"), init));
    let source = json!({"kind": "HelmRepository", "name": "authentik", "namespace": "homelab"});
    let values = json!({"fullnameOverride": AUTHENTIK, "global": {"envFrom": [{"secretRef": {"name": format!("{AUTHENTIK}-init")}}]}});
    let spec = json!({"interval": "60m", "chart": {"spec": {"chart": "authentik", "version": "2025.6.4", "sourceRef": source}}, "values": values});
    namespace.apply(&object("helm.toolkit.fluxcd.io/v2", "HelmRelease", AUTHENTIK, json!({"spec": spec})));
    namespace.apply(&secret("authentik-client-app", json!({"clientSecret": "known to the app"})));
    namespace.apply(&secret("keys", json!({"cookie": "as it was"})));
    namespace.apply(&secret("app-postgres-database", json!({"password": "never set"})));

    let server = json!({"environment": "old/old", "postgresCluster": POSTGRES, "redisServer": "old-redis-server", "subdomain": "authentik"});
    for manifest in [
        resource(
            "Environment",
            "old",
            json!({"domain": "old.example.com", "tls": {"issuer": "homelab-ca"}, "sidecarInjection": false}),
        ),
        resource("PostgresCluster", POSTGRES, json!({"environment": "old/old"})),
        resource("RedisServer", "old-redis-server", json!({})),
        resource("AuthentikServer", AUTHENTIK, server),
        resource("GenerateSecret", "keys", json!({"fields": [{"name": "cookie"}]})),
        database("app", "old/old"),
        client("app", AUTHENTIK),
    ] {
        namespace.apply(&manifest);
    }
}

fn migrate() -> Command {
    let mut command = Command::new(program("homelab-operator"));
    command.args(["migrate", "--local-path=old/media"]);
    command
}

/// `kubectl homelab migrate`, without a terminal to ask on.
fn plugin_migrate(args: &[&str]) -> Result<String, String> {
    let mut command = Command::new("setsid");
    command.arg("--wait").arg(program("kubectl-homelab")).args(["migrate", "--local-path=old/media"]);
    attempt(command.args(args), "")
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_the_originals_volumes_secrets_and_users_are_taken_over_however_often_the_command_is_killed() {
    platform();
    let namespace = Namespace::create("old");
    let parameters = json!({"storageLocation": "/data/volumes/old", "reclaimPolicy": "Retain", "allowVolumeExpansion": "true", "volumeBindingMode": "WaitForFirstConsumer"});
    let class = json!({"provisioner": ORIGINAL, "parameters": parameters});
    namespace.apply(&object("storage.k8s.io/v1", "StorageClass", "old-retain", class));
    let class =
        json!({"provisioner": "homelab-operator", "parameters": {"storageLocation": "/data/volumes/very/deep"}});
    namespace.apply(&object("storage.k8s.io/v1", "StorageClass", "older", class));
    let inodes = [
        original_postgres(&namespace),
        host_volume(&namespace, "files", "old-retain", ORIGINAL, "/data/volumes/old/old/files"),
        host_volume(&namespace, "media", "local-path", "rancher.io/local-path", "/data/k3s/pvc-1234_old_media"),
        host_volume(&namespace, "idle", "older", "homelab-operator", "/data/volumes/very/deep/old/idle"),
        host_volume(&namespace, "classless", "uninstalled", ORIGINAL, "/data/volumes/gone/old/classless"),
    ];
    for name in ["files", "media"] {
        assert_eq!(start(&namespace, &preferring(NODE, idle_pod(name, "busybox:1", Some(name)))), NODE);
    }
    original_services(&namespace);
    namespace.await_stalled("environment/old", "Conflict");

    let container =
        json!({"name": "operator", "image": "localhost/original/homelab-operator:main", "imagePullPolicy": "Never"});
    let template = json!({"metadata": {"labels": {"app": "original"}}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": "original"}}, "template": template});
    namespace.apply(&object("apps/v1", "Deployment", "original", json!({"spec": spec})));
    assert_has(&attempt(&mut migrate(), "").unwrap_err(), "kubectl -n old scale deployment/original --replicas=0");
    namespace.kubectl(&["scale", "deployment/original", "--replicas=0"]);

    for name in ["classless", "idle"] {
        let refusal = || attempt(migrate().arg("--dry-run"), "").unwrap_err();
        becomes(true, || refusal().contains(&format!("old/{name}; start one, or annotate the claim")));
        namespace.annotate(&format!("pvc/{name}"), "node", NODE);
    }

    let versions =
        || namespace.kubectl(&["get", "pvc,secrets,pods", "-o=jsonpath={..metadata.uid} {..metadata.annotations}"]);
    let steps = eventually(|| attempt(migrate().arg("--dry-run"), ""));
    let before = versions();
    assert_eq!((run(migrate().arg("--dry-run")), versions()), (steps.clone(), before.clone()));
    assert_has(&steps, "would give claim old/files a CSI volume of /data/volumes/old/old/files on node2");
    assert_has(&steps, "would hand over Secret old/keys");
    assert_eq!(plugin_migrate(&["--dry-run"]).unwrap(), steps);
    let unasked = plugin_migrate(&[]).unwrap_err();
    for part in ["give claim old/files a CSI volume", "hand over Secret old/keys", "Add --yes"] {
        assert_has(&unasked, part);
    }
    assert_has(&plugin_migrate(&["--yes", "--context=no-such-context"]).unwrap_err(), "cannot find a cluster");
    assert_has(&plugin_migrate(&["--yes", "-n", "old"]).unwrap_err(), "takes no --namespace");
    assert_eq!(versions(), before);

    let seed = std::env::var("HOMELAB_SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    let (mut random, mut kills) = (fastrand::Rng::with_seed(seed), 0);
    loop {
        let mut process = migrate().stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(random.u64(200..1200 + 100 * kills)));
        match stop(&mut process, Signal::SIGKILL).code() {
            None if kills < 100 => kills += 1,
            code => break assert_eq!(code, Some(0), "HOMELAB_SEED={seed}"),
        }
    }
    say(&format!("migrate was killed {kills} times, with HOMELAB_SEED={seed}"));
    assert_eq!(run(&mut migrate()), "nothing is left to migrate");
    assert_eq!(plugin_migrate(&["--yes"]).unwrap(), "nothing is left to migrate");

    namespace.await_ready("environment/old");
    let data = format!("{POSTGRES}-{POSTGRES}-0");
    let places = [
        (&*data, "old/old"),
        ("files", "old/old"),
        ("media", "old"),
        ("idle", "very/deep/old"),
        ("classless", "gone/old"),
    ];
    for ((name, folder), inode) in places.into_iter().zip(inodes) {
        let attributes = namespace.field(&volume_of(&namespace, name), "/spec/csi/volumeAttributes");
        assert_eq!(
            (text(&attributes["node"]), text(&attributes["path"])),
            (NODE, &*format!("/data/volumes/{folder}/{name}"))
        );
        assert_eq!(fs::metadata(on_node(text(&attributes["path"]))).unwrap().ino(), inode, "{name} was copied");
        assert_eq!(namespace.try_get(&format!("pv/pv-old-{name}")), None);
    }
    for name in ["files", "media"] {
        assert_eq!(eventually(|| namespace.exec(name, &["cat", "/data/note"])), name);
    }
    assert_eq!(psql(&database_url(&namespace, AUTHENTIK), "SELECT username FROM authentik_core_user").unwrap(), "ada");
    assert_eq!(namespace.field(&format!("helmrelease/{AUTHENTIK}"), "/spec/chart/spec/version"), "2025.6.4");
    assert_eq!(namespace.secret(&format!("{AUTHENTIK}-env"))["AUTHENTIK_SECRET_KEY"], "key");
    assert_eq!(namespace.secret(POSTGRES)["password"], "former");
    assert_has(&database_url(&namespace, "app"), ":never%20set@");
    namespace.await_ready("authentikclient/app");
    assert_eq!(namespace.secret("authentik-client-app")["clientSecret"], "known to the app");
    namespace.await_ready("generatesecret/keys");
    assert_eq!(namespace.secret("keys")["cookie"], "as it was");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn an_earlier_authentiks_tables_are_neither_taken_nor_ignored_unasked() {
    platform();
    let postgres = Postgres::start("earlier");
    postgres.admin("postgres", "CREATE TABLE authentik_core_user AS SELECT 'ada' AS username");
    let spec = json!({"environment": "earlier", "postgresCluster": "earlier", "subdomain": "id"});
    postgres.namespace.apply(&resource("AuthentikServer", "sso", spec));
    postgres.namespace.await_stalled("authentikserver/sso", "EarlierData");
    postgres.namespace.annotate("authentikserver/sso", "inherit-postgres-database", "false");
    postgres.namespace.await_ready("authentikserver/sso");
    assert_eq!(postgres.admin("postgres", "TABLE authentik_core_user"), "ada");
    assert_eq!(postgres.admin("earlier_sso", "SELECT to_regclass('authentik_core_user')"), "");
}

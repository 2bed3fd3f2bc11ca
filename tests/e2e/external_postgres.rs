use std::{fs, process::Command};

use crate::prelude::*;

/// A real server that the operator is told of only through a Secret, with TLS and an administrator who is no
/// superuser.
#[test]
#[ignore = "needs a cluster: make test"]
fn a_database_can_live_on_an_existing_server() {
    let nas = Postgres::start("nas");
    let host = "nas-postgres-cluster.nas.svc.cluster.local";
    let folder = tempfile::tempdir().unwrap();
    let certificate = |name: &str| {
        let mut openssl = Command::new("openssl");
        openssl.current_dir(&folder).args([
            "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=nas", "-keyout", "key", "-out", name,
        ]);
        run(openssl.args(["-addext", "basicConstraints=CA:FALSE", "-addext", &format!("subjectAltName=DNS:{host}")]));
        fs::read_to_string(folder.path().join(name)).unwrap()
    };
    let (wrong, right) = (certificate("wrong"), certificate("right"));
    let write = "umask 077; cd $PGDATA; echo \"$0\" >server.crt; echo \"$1\" >server.key; sed -i 's/^host /hostssl /' pg_hba.conf; \
                 echo 'host all postgres all scram-sha-256' >>pg_hba.conf; echo ssl=on >>postgresql.conf; pg_ctl reload";
    nas.namespace
        .exec(&nas.pod(), &["sh", "-c", write, &right, &fs::read_to_string(folder.path().join("key")).unwrap()])
        .unwrap();
    nas.admin("postgres", "CREATE ROLE manager LOGIN CREATEROLE CREATEDB PASSWORD 'managed'; GRANT CONNECT ON DATABASE postgres TO manager");

    let app = Namespace::create("remote");
    let manifest = resource(
        "PostgresDatabase",
        "app",
        json!({"adminSecret": "nas/admin", "extensions": ["citext"], "deletionPolicy": "Delete"}),
    );
    app.apply(&manifest);
    app.await_waiting("postgresdatabase/app", "Secret nas/admin does not exist");
    let data = json!({"host": host, "username": "manager", "password": "managed", "ca.crt": wrong});
    nas.namespace
        .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "admin"}, "stringData": data}));
    assert_has(&app.await_stalled("postgresdatabase/app", "NotAllowed"), "allowed-namespaces");
    nas.namespace.annotate("secret/admin", "allowed-namespaces", "other, remote");
    app.await_waiting("postgresdatabase/app", "certificate");

    nas.namespace.patch("secret/admin", json!({"stringData": {"sslmode": "require"}}));
    let url = database_with_row(&app, &manifest);
    assert!(url.ends_with("/remote_app?sslmode=require"), "{url}");
    assert_eq!(
        psql(&url, "SELECT ssl, 'A'::citext = 'a' FROM pg_stat_ssl WHERE pid = pg_backend_pid()").unwrap(),
        "t|t"
    );

    nas.namespace.patch("secret/admin", json!({"stringData": {"sslmode": "verify-full", "ca.crt": right}}));
    becomes(right, || app.secret("app-postgres-database")["ca.crt"].clone());
    app.delete("postgresdatabase/app");
    assert_eq!(nas.admin("postgres", "SELECT datname FROM pg_database WHERE datname = 'remote_app' UNION SELECT rolname FROM pg_roles WHERE rolname = 'remote_app'"), "");
}

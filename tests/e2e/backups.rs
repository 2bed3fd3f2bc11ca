use std::{fs, path::PathBuf};

use crate::prelude::*;

/// The schedule is for a day that is far away, so dumps are made only when a test asks.
pub fn backed_up(name: &str) -> Postgres {
    let postgres = Postgres::start(name);
    let backup = json!({"schedule": "0 3 29 2 *", "keep": 2, "storage": {"storageClass": "homelab"}});
    postgres.namespace.apply(&with(environment(name), json!({"postgres": {"backup": backup}})));
    postgres.namespace.get(&format!("cronjob/{}", postgres.name));
    postgres
}

/// Returns `status.backup` once `field` in it has changed.
pub fn back_up(postgres: &Postgres, job: &str, field: &str) -> Value {
    let status = || postgres.namespace.field(&postgres.object(), "/status/backup");
    let before = status();
    postgres.namespace.kubectl(&["create", "job", job, &format!("--from=cronjob/{}", postgres.name)]);
    eventually(|| Some(status()).filter(|now| now[field] != before[field]).ok_or_else(status))
}

fn dumps(postgres: &Postgres, database: &str) -> Vec<PathBuf> {
    let path = format!("{}/{}-backups/{database}", postgres.namespace.name, postgres.name);
    let files = ["node1", "node2"].into_iter().filter_map(|node| fs::read_dir(pool_path(node, &path)).ok()).flatten();
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.sort();
    files
}

fn restoring(name: &str, cluster: &str, restore: Value) -> Value {
    with(database(name, cluster), json!({"restore": restore}))
}

#[test]
#[ignore = "needs a cluster: make test"]
fn dumps_are_pruned_but_never_the_last_good_one_and_restore_only_into_an_empty_database() {
    let postgres = backed_up("dumped");
    let (namespace, stranger) = (&postgres.namespace, Namespace::create("outsider"));
    let url = database_with_row(namespace, &database("app", "dumped"));
    let broken = database_with_row(namespace, &database("broken", "dumped"));
    back_up(&postgres, "first", "lastSuccess");
    let (first, good) = (dumps(&postgres, "dumped_app"), dumps(&postgres, "dumped_broken"));
    assert_eq!((first.len(), good.len()), (1, 1));

    let file = postgres.admin("dumped_broken", "CHECKPOINT; SELECT pg_relation_filepath('notes')");
    namespace.exec(&postgres.pod(), &["sh", "-c", &format!("rm $PGDATA/{file}")]).unwrap();
    psql(&url, "INSERT INTO notes (note) VALUES ('later')").unwrap();
    back_up(&postgres, "second", "lastFailure");
    assert_has(text(&back_up(&postgres, "third", "lastFailure")["message"]), "not dumped: dumped_broken");
    let kept = dumps(&postgres, "dumped_app");
    assert!(kept.len() == 2 && !kept.contains(&first[0]), "{kept:?}");
    assert_eq!(dumps(&postgres, "dumped_broken"), good);
    namespace.await_ready(&postgres.object());

    stranger.apply(&restoring("thief", "dumped/dumped", json!({"database": "app"})));
    namespace.apply(&restoring("copy", "dumped", json!({"database": "app"})));
    namespace.apply(&restoring("app", "dumped", json!({})));
    psql(&url, "DELETE FROM notes WHERE note = 'later'").unwrap();
    assert_has(&namespace.await_stalled("postgresdatabase/app", "NotEmpty"), "dumped_app is not empty");
    let copy = database_url(namespace, "copy");
    assert_eq!(psql(&copy, "INSERT INTO notes (note) VALUES ('more') RETURNING id").unwrap(), "3");
    assert_eq!(psql(&url, "SELECT count(*) FROM notes").unwrap(), "1");
    assert_has(&stranger.await_stalled("postgresdatabase/thief", "RestoreFailed"), "there is no dump outsider_app/");

    postgres.admin("postgres", "DROP DATABASE dumped_broken WITH (FORCE)");
    namespace.await_stalled("postgresdatabase/broken", "DatabaseVanished");
    // An app that is still running cannot get in before its rows do.
    namespace.apply(&restoring("broken", "dumped", json!({"dump": "1999"})));
    namespace.await_stalled("postgresdatabase/broken", "RestoreFailed");
    assert_has(&psql(&broken, "CREATE TABLE notes ()").unwrap_err(), "password authentication failed");
    namespace.apply(&restoring("broken", "dumped", json!({})));
    await_row(&broken);
    assert_eq!(back_up(&postgres, "fourth", "lastSuccess")["message"], Value::Null);
}

/// The steps of docs/tasks/upgrade-postgres.md.
#[test]
#[ignore = "needs a cluster: make test"]
fn a_database_moves_to_the_next_major_version() {
    run(std::process::Command::new(repository().join("tests/cluster/images")).arg(directory()).arg("postgres-next"));
    platform();
    let old = backed_up("upgrade");
    let namespace = &old.namespace;
    let app = with(database("app", "upgrade"), json!({"extensions": ["citext"]}));
    let url = database_with_row(namespace, &app);
    psql(&url, "CREATE TABLE people AS SELECT 'Ada'::citext AS name").unwrap();
    namespace.apply(&resource("PostgresCluster", "next", json!({"environment": "upgrade", "image": "postgres:18"})));
    let sign_on = json!({"environment": "upgrade", "postgresCluster": "upgrade", "subdomain": "id"});
    namespace.apply(&resource("AuthentikServer", "sso", sign_on));
    psql(&database_url(namespace, "sso"), "CREATE TABLE authentik_core_user AS SELECT 'ada' AS username").unwrap();
    back_up(&old, "last", "lastSuccess");

    namespace.apply(&with(app, json!({"cluster": "next", "restore": {"cluster": "upgrade"}})));
    let new_url = database_url(namespace, "app");
    assert_has(&new_url, "@next.upgrade.svc");
    await_row(&new_url);
    let query = "SELECT name, current_setting('server_version_num')::int / 10000 FROM people WHERE name = 'ADA'";
    assert_eq!((psql(&url, query).unwrap(), psql(&new_url, query).unwrap()), ("Ada|17".into(), "Ada|18".into()));

    namespace.patch("postgresdatabase/sso", json!({"spec": {"restore": {"cluster": "upgrade"}}}));
    namespace.patch("authentikserver/sso", json!({"spec": {"postgresCluster": "next"}}));
    becomes(true, || namespace.secret("sso-env")["AUTHENTIK_POSTGRESQL__HOST"].starts_with("next."));
    assert_eq!(psql(&database_url(namespace, "sso"), "TABLE authentik_core_user").unwrap(), "ada");
    becomes("job.batch/last", || namespace.kubectl(&["get", "jobs", "--output=name"]));
}

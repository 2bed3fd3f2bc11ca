//! A Postgres server that goes back in time, is lost, is crowded, or gets a twin; and what a restore brings back.

use std::process::Command;

use crate::{
    backups::{back_up, backed_up},
    prelude::*,
};

/// Restarts the server after a command has run beside it. It stops at once, because a clean shutdown would write to
/// whatever folder has taken the place of its own.
fn restart_after(postgres: &Postgres, command: &str) {
    postgres.namespace.exec(&postgres.pod(), &["sh", "-c", command]).unwrap();
    // The container's end can also end the command that sends the signal, so its result says nothing.
    _ = postgres.namespace.exec(&postgres.pod(), &["sh", "-c", "kill -QUIT 1"]);
    postgres.namespace.delete(&postgres.pod());
    eventually(|| postgres.namespace.exec(&postgres.pod(), &["pg_isready", "--host=127.0.0.1"]));
}

/// Waits for a Stalled database's message to hold `part`.
fn stalled(namespace: &Namespace, name: &str, reason: &str, part: &str) -> String {
    eventually(|| {
        let message = namespace.condition(&format!("postgresdatabase/{name}"), "Stalled", Some(reason))?;
        if message.contains(part) { Ok(message) } else { Err(message) }
    })
}

/// Runs, as typed, the command that a message gives after these words.
fn follow(message: &str, words: &str) {
    let rest = &message[message.find(words).unwrap()..];
    let command = &rest[rest.find("kubectl").unwrap()..];
    run(Command::new("sh").args(["-c", command.find("]'").map_or(command, |end| &command[..end + 2])]));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_database_never_comes_back_older_or_empty_without_the_users_word() {
    let postgres = backed_up("lineage");
    let namespace = &postgres.namespace;
    let manifest = |name| database(name, "lineage");
    let scrapped = with(manifest("scrapped"), json!({"deletionPolicy": "Delete"}));
    let sign_on = json!({"environment": "lineage", "postgresCluster": "lineage", "subdomain": "id"});
    let sign_on = resource("AuthentikServer", "sso", sign_on);
    namespace.apply(&scrapped);
    let url = database_with_row(namespace, &manifest("app"));
    database_with_row(namespace, &scrapped);
    let first_id = namespace.field("postgresdatabase/app", "/status/databaseId");

    // The server's volume is copied, life goes on, and the copy comes back.
    let revision = || namespace.field("postgresdatabase/app", "/status/revision").as_u64();
    let before = revision();
    postgres.admin("postgres", "CHECKPOINT");
    // The copy's lock file is empty, as a power cut can leave it.
    restart_after(&postgres, "cp -a $PGDATA $PGDATA.copy && : >$PGDATA.copy/postmaster.pid");
    becomes(true, || revision() > before);
    namespace.apply(&sign_on);
    database_url(namespace, "sso");
    eventually(|| psql(&url, "INSERT INTO notes (note) VALUES ('later')"));
    back_up(&postgres, "first", "lastSuccess");
    restart_after(&postgres, "mv $PGDATA $PGDATA.lost && mv $PGDATA.copy $PGDATA");
    namespace.await_stalled("postgresdatabase/app", "DatabaseSuperseded");
    // A new object has no status, as after a rebuild.
    namespace.kubectl(&["delete", "--cascade=foreground", "postgresdatabase/app"]);
    namespace.apply(&manifest("app"));
    let message = stalled(namespace, "app", "DatabaseSuperseded", "The newest dump is 2");
    assert_has(&message, "is an older copy");
    assert_has(
        &eventually(|| psql(&url, "TABLE notes").err().filter(|it| it.contains("FATAL")).ok_or(())),
        "not permitted to log in",
    );
    stalled(namespace, "sso", "DatabaseVanished", "has no dump of it");
    assert_has(
        text(&back_up(&postgres, "second", "lastFailure")["message"]),
        "lineage_app is not the current database",
    );
    follow(&message, "To go on with it");
    namespace.await_ready("postgresdatabase/app");
    assert_eq!(psql(&url, "SELECT count(*) FROM notes").unwrap(), "1");
    assert_eq!(namespace.field("postgresdatabase/app", "/status/replaces"), first_id);

    // The objects and the server's disk are lost. Only the dumps know of `app`, and only the keyring of `sso`.
    let objects = ["authentikserver/sso", "postgresdatabase/app", "postgresdatabase/scrapped"];
    namespace.kubectl(&[&["delete", "--cascade=foreground"], &objects[..]].concat());
    namespace.await_gone("postgresdatabase/sso");
    keyring(&["forget", "Database/lineage/app", "PostgresDatabase/lineage/app"], "").unwrap();
    restart_after(&postgres, "mv $PGDATA $PGDATA.gone");
    [&manifest("app"), &scrapped, &sign_on].into_iter().for_each(|object| namespace.apply(object));
    assert_has(&psql(&database_url(namespace, "scrapped"), "TABLE notes").unwrap_err(), "does not exist");
    let message = stalled(namespace, "app", "DatabaseVanished", "(under an hour old, ");
    assert_eq!(namespace.try_get("secret/app-postgres-database"), None);
    assert_has(
        &namespace.await_stalled("authentikserver/sso", "PartStalled"),
        "annotate --overwrite postgresdatabase sso",
    );

    // A restore that is taken back is no word to start empty.
    namespace.patch("postgresdatabase/app", json!({"spec": {"restore": {"dump": "1999"}}}));
    namespace.await_stalled("postgresdatabase/app", "RestoreFailed");
    let owners = "--selector=homelab.mortenolsen.pro/owner-name=app";
    becomes("", || namespace.kubectl(&["get", "pods", owners, "--output=name"]));
    namespace.patch("postgresdatabase/app", json!({"spec": {"restore": null}}));
    stalled(namespace, "app", "DatabaseVanished", "To restore");
    assert_eq!(postgres.admin("postgres", "SELECT datname FROM pg_database WHERE datname ~ '_app|sso|restore'"), "");

    // An operator that stopped half-way has left a draft.
    let draft = "SELECT format('CREATE DATABASE %I OWNER lineage_app ALLOW_CONNECTIONS false', \
                 'homelab-restore-' || left(encode(sha256('lineage_app'), 'hex'), 16))";
    namespace.patch("postgresdatabase/app", json!({"spec": {"cluster": "paused"}}));
    namespace.await_waiting("postgresdatabase/app", "lineage/paused");
    postgres.admin("postgres", &postgres.admin("postgres", draft));
    follow(&message, "To restore");
    namespace.patch("postgresdatabase/app", json!({"spec": {"cluster": "lineage"}}));
    follow(&stalled(namespace, "sso", "DatabaseVanished", "has no dump"), "To start empty");
    assert_eq!(psql(&database_url(namespace, "app"), "SELECT count(*) FROM notes").unwrap(), "2");
    let source = namespace.field("postgresdatabase/app", "/status/restoredFrom");
    assert_has(text(&source), "lineage/lineage-postgres-cluster/lineage_app/2");
    database_url(namespace, "sso");
    assert_eq!(postgres.admin("postgres", "SELECT datname FROM pg_database WHERE datname ~ 'restore'"), "");

    // The restore stays in the manifest, and again only the dumps survive. It must not bring back the older rows.
    psql(&database_url(namespace, "app"), "INSERT INTO notes (note) VALUES ('latest')").unwrap();
    back_up(&postgres, "third", "lastSuccess");
    let in_git = resource("PostgresDatabase", "app", namespace.field("postgresdatabase/app", "/spec"));
    namespace.kubectl(&["delete", "--cascade=foreground", "postgresdatabase/app"]);
    keyring(&["forget", "Database/lineage/app", "PostgresDatabase/lineage/app"], "").unwrap();
    postgres.admin("postgres", "DROP DATABASE lineage_app WITH (FORCE)");
    postgres.admin("postgres", "DROP ROLE lineage_app");
    namespace.apply(&in_git);
    follow(&stalled(namespace, "app", "DatabaseVanished", "earlier databases of this name left"), "To restore");
    assert_eq!(psql(&database_url(namespace, "app"), "SELECT count(*) FROM notes").unwrap(), "3");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_database_that_is_older_than_its_record_stays_ready_and_gets_one() {
    LazyLock::force(&COMMON);
    let (namespace, object) = (Namespace::create("unrecorded"), "postgresdatabase/app");
    let url = database_with_row(&namespace, &database("app", "common/common"));
    let id = namespace.field(object, "/status/databaseId");

    // The mark, the status and the keyring become what a release without lineages left.
    namespace.apply(&database("app", "paused"));
    namespace.await_waiting(object, "unrecorded/paused");
    let comment = COMMON.admin("postgres", "SELECT shobj_description('unrecorded_app'::regrole, 'pg_authid')");
    let made = &serde_json::from_str::<Value>(&comment).unwrap()["made"];
    let mark = json!({"homelabOwner": "unrecorded/app", "id": id, "made": made});
    let former = format!(
        "COMMENT ON ROLE unrecorded_app IS '{mark}'; COMMENT ON DATABASE unrecorded_app IS '{mark}'; \
         ALTER ROLE unrecorded_app CONNECTION LIMIT -1"
    );
    COMMON.admin("postgres", &former);
    let status = json!({"status": {"incarnation": null, "revision": null}}).to_string();
    namespace.kubectl(&["patch", object, "--subresource=status", "--type=merge", "--patch", &status]);
    keyring(&["forget", "Database/unrecorded/app"], "").unwrap();

    namespace.apply(&database("app", "common/common"));
    assert_eq!(database_url(&namespace, "app"), url);
    await_row(&url);
    assert_eq!(psql(&url, "SELECT rolconnlimit FROM pg_roles WHERE rolname = current_user").unwrap(), "150");

    // Only the keyring remembers it now.
    namespace.kubectl(&["delete", "--cascade=foreground", object]);
    COMMON.admin("postgres", "DROP DATABASE unrecorded_app WITH (FORCE)");
    COMMON.admin("postgres", "DROP ROLE unrecorded_app");
    namespace.apply(&database("app", "common/common"));
    assert_has(&namespace.await_stalled(object, "DatabaseVanished"), &format!("recreate-database={}", text(&id)));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_restored_database_answers_as_its_original_under_another_name_and_on_another_server() {
    LazyLock::force(&COMMON);
    let postgres = backed_up("restored");
    let namespace = &postgres.namespace;
    namespace.apply(&database("copy", "common/common"));
    let own_locale = "CREATE DATABASE restored_app TEMPLATE template0 LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8'";
    postgres.admin("postgres", own_locale);
    namespace.annotate(&postgres.object(), "adopt-databases", "restored/app");
    namespace.apply(&database("app", "restored"));
    let url = database_url(namespace, "app");
    psql(&url, include_str!("sql/awkward.sql")).unwrap();
    postgres.admin("postgres", "ALTER DATABASE restored_app SET track_activities = off");
    back_up(&postgres, "now", "lastSuccess");
    postgres.admin("postgres", "ALTER DATABASE restored_app RESET track_activities");

    namespace.await_ready("postgresdatabase/copy");
    let restore = json!({"restore": {"cluster": "restored", "database": "app"}, "extensions": ["pg_trgm"]});
    namespace.apply(&with(database("copy", "common/common"), restore));
    let answers = |url: &str| psql(url, include_str!("sql/answers.sql")).unwrap();
    let original = answers(&url);
    assert!(original.starts_with("1|own|seen|seen|1|") && original.contains("Asia/Tokyo"), "{original}");
    assert_eq!(answers(&database_url(namespace, "copy")), original);
    // Only an administrator may set this, and a restore has no more power than the app.
    namespace.await_event("copy", "permission denied to set parameter \"track_activities\"");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_server_is_kept_from_a_twin_from_one_apps_connections_and_from_its_own_log() {
    let postgres = Postgres::start("guarded");
    let namespace = &postgres.namespace;
    becomes("128MB", || postgres.admin("postgres", "SHOW max_wal_size"));
    let [greedy, modest] = ["greedy", "modest"].map(|name| database_with_row(namespace, &database(name, "guarded")));

    // Its sessions end when it is deleted.
    let hold = "trap exit TERM; for n in $(seq 160); do sleep 999 | psql \"$0\" & done; wait";
    let mut hog = idle_pod("hog", "postgres:17", None);
    hog["spec"]["containers"][0]["command"] = json!(["sh", "-c", hold, greedy]);
    namespace.apply(&hog);
    becomes(true, || namespace.try_kubectl(&["logs", "hog"], "").is_ok_and(|log| log.contains("too many connections")));
    // Logins that arrive together can be refused a little before the limit, which would leave room for the operator's.
    let open = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'guarded_greedy'";
    assert!(postgres.admin("postgres", open).parse::<u32>().unwrap() > 100);
    assert_eq!(postgres.admin("postgres", "SELECT rolconnlimit FROM pg_roles WHERE rolname = 'guarded_greedy'"), "150");
    await_row(&modest);
    postgres.admin("postgres", "ALTER ROLE guarded_greedy CONNECTION LIMIT 100");
    namespace.await_waiting("postgresdatabase/greedy", "role guarded_greedy is at its limit of 100 connections");
    becomes(json!(["guarded_greedy"]), || namespace.field(&postgres.object(), "/status/atConnectionLimit"));
    namespace.delete("pod/hog");
    namespace.await_ready("postgresdatabase/greedy");

    let allowed = json!({"postgres": {"allowedExtensions": ["no_such_thing", "earthdistance"]}});
    namespace.apply(&with(environment("guarded"), allowed));
    for (extension, part) in
        [("no_such_thing", "does not have extension"), ("earthdistance", "\"cube\" is not installed")]
    {
        namespace.patch("postgresdatabase/modest", json!({"spec": {"extensions": [extension]}}));
        stalled(namespace, "modest", "ExtensionUnavailable", part);
    }

    // The twin waits, and takes over when the first server stops. Then that one's successor waits, and says so.
    let mut spec = namespace.field(&postgres.pod(), "/spec");
    spec["hostname"] = Value::Null;
    namespace.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "twin"}, "spec": spec}));
    let waits = "another PostgreSQL server is running on this volume";
    becomes(true, || namespace.try_kubectl(&["logs", "twin"], "").is_ok_and(|log| log.contains(waits)));
    becomes(true, || namespace.exec("twin", &["pg_isready"]).is_err_and(|said| said.contains("no response")));
    psql(&modest, "INSERT INTO notes (note) VALUES ('more')").unwrap();
    namespace.patch("environment/guarded", json!({"spec": {"postgres": {"enabled": false}}}));
    namespace.await_ready("pod/twin");
    namespace.patch("environment/guarded", json!({"spec": {"postgres": {"enabled": true}}}));
    namespace.await_waiting(&postgres.object(), waits);
    namespace.delete("pod/twin");
    assert_eq!(eventually(|| psql(&modest, "SELECT count(*) FROM notes")), "2");
}

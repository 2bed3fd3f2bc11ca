use crate::prelude::*;

fn app_namespace(name: &str) -> Namespace {
    LazyLock::force(&COMMON);
    Namespace::create(name)
}

fn exists(catalog: &str, column: &str, name: &str) -> bool {
    COMMON.admin("postgres", &format!("SELECT count(*) FROM {catalog} WHERE {column} = '{name}'")) == "1"
}

#[test]
#[ignore = "needs a cluster: make test"]
fn apps_reach_their_own_database_and_no_other() {
    let namespace = app_namespace("neighbours");
    let long = |end: &str| format!("{}.{end}", "x".repeat(62));
    let urls = ["my-app".to_owned(), long("one"), long("two")]
        .map(|name| database_with_row(&namespace, &database(&name, "common/common")));

    let secret = namespace.secret("my-app-postgres-database");
    assert_eq!(secret.keys().collect::<Vec<_>>(), ["database", "host", "password", "port", "url", "user", "username"]);
    assert_eq!([&secret["user"], &secret["username"], &secret["database"]], ["neighbours_my-app"; 3]);
    let (login, _) = urls[1].rsplit_once('/').unwrap();
    for other in ["neighbours_my-app", urls[2].rsplit_once('/').unwrap().1, "postgres", "template1"] {
        assert_has(&psql(&format!("{login}/{other}"), "SELECT 1").unwrap_err(), "permission denied for database");
    }

    psql(&urls[0], "GRANT CONNECT ON DATABASE \"neighbours_my-app\" TO PUBLIC").unwrap();
    let is_refused = |error: String| error.contains("permission denied for database");
    becomes(true, || psql(&format!("{login}/neighbours_my-app"), "SELECT 1").is_err_and(is_refused));
}

#[test]
#[ignore = "needs a cluster: make test"]
fn an_edited_password_is_applied_and_edited_names_are_not() {
    let namespace = app_namespace("editor");
    let old = database_with_row(&namespace, &database("app", "common/common"));
    let edit = json!({"password": "p@ss/'word' ü", "user": "postgres", "username": "postgres", "database": "postgres"});
    namespace.patch("secret/app-postgres-database", json!({"stringData": edit}));
    let url = "postgresql://editor_app:p%40ss%2F%27word%27%20%C3%BC@common-postgres-cluster.common.svc.cluster.local:5432/editor_app";
    becomes(url, || namespace.secret("app-postgres-database")["url"].clone());
    await_row(url);
    assert_has(&psql(&old, "SELECT 1").unwrap_err(), "password authentication failed");
    psql(&COMMON.admin_url(), "SELECT 1").unwrap();

    namespace.delete("secret/app-postgres-database");
    assert_eq!(database_url(&namespace, "app"), url);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_dropped_role_is_made_again_and_gets_its_tables_back() {
    let namespace = app_namespace("roleless");
    let url = database_with_row(&namespace, &database("app", "common/common"));
    let objects = "CREATE SCHEMA extra; CREATE TYPE extra.mood AS ENUM ('ok'); CREATE TYPE pair AS (a int); \
                   CREATE DOMAIN code AS text; CREATE TYPE span AS RANGE (subtype = float8); CREATE SEQUENCE counter; \
                   CREATE VIEW extra.seen AS TABLE notes; CREATE MATERIALIZED VIEW copied AS TABLE notes; \
                   CREATE TABLE parts (a int GENERATED ALWAYS AS IDENTITY) PARTITION BY LIST (a); \
                   CREATE TABLE part PARTITION OF parts DEFAULT; CREATE FUNCTION one(int) RETURNS int RETURN 1; \
                   CREATE STATISTICS both_columns ON id, note FROM notes; SELECT lo_from_bytea(7, 'large'); \
                   CREATE AGGREGATE tally(*) (sfunc = int8inc, stype = bigint, initcond = 0); \
                   CREATE TEXT SEARCH CONFIGURATION words (COPY = english); CREATE PUBLICATION feed FOR TABLE notes";
    psql(&url, objects).unwrap();
    let owned = "SELECT count(*) FROM pg_shdepend WHERE deptype = 'o' AND refobjid = 'roleless_app'::regrole";
    let before = psql(&url, owned);
    COMMON.admin("roleless_app", "REASSIGN OWNED BY roleless_app TO postgres; DROP ROLE roleless_app");
    await_row(&url);
    assert_eq!(psql(&url, owned), before);
    psql(&url, "INSERT INTO notes (note) VALUES ('more')").unwrap();
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_vanished_database_is_stalled_until_that_loss_is_acknowledged() {
    let namespace = app_namespace("vanish");
    let url = database_with_row(&namespace, &database("app", "common/common"));
    // The second round shows that an old acknowledgement does not cover a new loss.
    for _ in 0..2 {
        COMMON.admin("postgres", "DROP DATABASE vanish_app WITH (FORCE)");
        let message = namespace.await_stalled("postgresdatabase/app", "DatabaseVanished");
        assert!(!exists("pg_database", "datname", "vanish_app"));
        namespace.kubectl(&["annotate", "--overwrite", "postgresdatabase/app", message.rsplit(' ').next().unwrap()]);
        namespace.await_ready("postgresdatabase/app");
        assert_has(&psql(&url, "TABLE notes").unwrap_err(), "does not exist");
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn data_is_kept_unless_the_policy_is_delete() {
    let namespace = app_namespace("policy");
    let mut manifest = database("app", "common/common-postgres-cluster");
    database_with_row(&namespace, &manifest);
    namespace.delete("postgresdatabase/app");
    namespace.await_gone("secret/app-postgres-database");

    manifest["spec"]["deletionPolicy"] = json!("Delete");
    namespace.apply(&manifest);
    let url = database_url(&namespace, "app");
    await_row(&url);
    psql(&url, "COMMENT ON DATABASE policy_app IS 'the app''s own words'; ALTER DATABASE policy_app IS_TEMPLATE true")
        .unwrap();
    namespace.delete("postgresdatabase/app");
    assert!(!exists("pg_database", "datname", "policy_app") && !exists("pg_roles", "rolname", "policy_app"));

    manifest["spec"]["cluster"] = json!("gone-for-good");
    namespace.apply(&manifest);
    namespace.await_waiting("postgresdatabase/app", "policy/gone-for-good");
    namespace.delete("postgresdatabase/app");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_database_of_someone_elses_is_neither_taken_nor_dropped() {
    let namespace = app_namespace("squatter");
    COMMON.admin("postgres", "CREATE DATABASE squatter_app");
    COMMON.admin("squatter_app", "CREATE TABLE notes AS SELECT 1 AS id, 'precious' AS note");
    namespace.apply(&resource(
        "PostgresDatabase",
        "app",
        json!({"cluster": "common/common", "deletionPolicy": "Delete"}),
    ));
    // This annotation is the app author's, and counts only for Kubernetes objects.
    namespace.annotate("postgresdatabase/app", "adopt", "true");
    assert_has(&namespace.await_stalled("postgresdatabase/app", "Conflict"), "database squatter_app exists");
    assert_eq!(namespace.try_get("secret/app-postgres-database"), None);

    COMMON.namespace.annotate(&COMMON.object(), "adopt-databases", "other/one, squatter/app");
    await_row(&database_url(&namespace, "app"));
    namespace.delete("postgresdatabase/app");
    assert_eq!(COMMON.admin("squatter_app", "SELECT note FROM notes"), "precious");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn extensions_come_from_the_servers_list() {
    let namespace = app_namespace("extended");
    let manifest =
        |extensions| resource("PostgresDatabase", "app", json!({"cluster": "common/common", "extensions": extensions}));
    namespace.apply(&manifest(json!(["citext", "pg_trgm"])));
    let url = database_url(&namespace, "app");
    assert_eq!(psql(&url, "SELECT 'A'::citext = 'a', similarity('a', 'a')").unwrap(), "t|1");
    namespace.apply(&manifest(json!(["file_fdw"])));
    assert_has(&namespace.await_stalled("postgresdatabase/app", "ExtensionNotAllowed"), "file_fdw");
    assert_eq!(psql(&url, "SELECT count(*) FROM pg_extension WHERE extname = 'file_fdw'").unwrap(), "0");
}

//! The scripts that dump and restore, under busybox against a real server on a socket. They need no cluster.

use std::{
    fs,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::prelude::*;

/// A server with few locks, and a small filesystem for dumps in a mount namespace of its own.
struct Bench {
    folder: TempDir,
    server: Child,
}

fn source(name: &str) -> String {
    fs::read_to_string(repository().join("operator/src/kinds").join(name)).unwrap()
}

impl Bench {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let start = "cd \"$0\" && mkdir dumps && mount -t tmpfs -o size=2m tmpfs dumps && \
                     exec unshare --user --map-user=65534 --map-group=65534 sh -c '\
                       \"$0/initdb\" --no-sync --username=postgres data && exec \"$0/postgres\" -D data -k \"$PWD\" \
                       -c listen_addresses= -c fsync=off -c max_connections=20 -c max_locks_per_transaction=20' \"$1\"";
        let mut server = Command::new("unshare");
        server.args(["--mount", "sh", "-c", start]).arg(folder.path()).arg(tools().join("postgres/bin"));
        let bench = Self { server: server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(), folder };
        eventually(|| bench.shell("pg_isready", &[]));
        bench
    }

    fn dumps(&self) -> PathBuf {
        format!("/proc/{}/root{}/dumps", self.server.id(), self.folder.path().display()).into()
    }

    fn shell(&self, script: &str, variables: &[(&str, &str)]) -> Result<String, String> {
        let path = format!("{}:{}", tools().join("postgres/bin").display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("busybox");
        shell.args(["sh", "-c", &format!("cd \"$0\" || exit\n{script}")]).arg(self.dumps());
        shell.env("PATH", path).env("PGUSER", "postgres").env("TERMINATION_LOG", self.folder.path().join("said"));
        attempt(shell.env("PGHOST", self.folder.path()).env("TMPDIR", self.folder.path()).envs(variables.to_vec()), "")
    }

    #[track_caller]
    fn sql(&self, database: &str, sql: &str) -> String {
        self.shell("psql -qAtc \"$SQL\"", &[("SQL", sql), ("PGDATABASE", database), ("PGUSER", database)]).unwrap()
    }

    fn create(&self, name: &str) {
        self.sql("postgres", &format!("CREATE ROLE {name} LOGIN"));
        self.sql("postgres", &format!("CREATE DATABASE {name} OWNER {name}"));
    }

    fn back_up(&self, keep: &str) -> Result<String, String> {
        self.shell(&source("postgres_cluster/backup.sh"), &[("KEEP", keep)])
    }

    /// Dumps a database as the first release did, which wrote only the one file.
    fn dump_plainly(&self, database: &str) {
        self.shell("mkdir $NAME && pg_dump --format=custom --file=$NAME/old.dump $NAME", &[("NAME", database)])
            .unwrap();
    }

    /// Restores that dump into the database `copy`.
    fn restore(&self, database: &str) -> String {
        let named = source("postgres_database/restore_named.sql");
        let variables = [
            ("PGUSER", "copy"),
            ("PGDATABASE", "copy"),
            ("FOLDER", database),
            ("DUMP", "old"),
            ("RESTORE_NAMED", &named),
        ];
        self.shell(&source("postgres_database/restore.sh"), &variables).unwrap()
    }

    fn names(&self, database: &str) -> Vec<String> {
        self.shell(&format!("ls {database}"), &[]).unwrap().lines().map(String::from).collect()
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        stop(&mut self.server, Signal::SIGQUIT);
    }
}

#[test]
#[ignore = "needs PostgreSQL and root: make test"]
fn a_dump_with_more_objects_than_the_server_has_locks_restores() {
    let bench = Bench::start();
    ["many", "copy"].into_iter().for_each(|name| bench.create(name));
    let tables = "DO $$ BEGIN FOR n IN 1..400 LOOP \
                    EXECUTE format('CREATE TABLE t%s (id serial PRIMARY KEY, name text UNIQUE)', n); COMMIT; \
                  END LOOP; END $$";
    bench.sql("many", tables);
    bench.dump_plainly("many");
    let in_one = "pg_restore --single-transaction --no-owner --dbname=copy many/old.dump";
    assert_has(&bench.shell(in_one, &[]).unwrap_err(), "out of shared memory");

    bench.restore("many");
    assert_eq!(bench.sql("copy", "SELECT count(*) FROM pg_indexes WHERE schemaname = 'public'"), "800");
}

/// PostGIS has such a table. No extension that comes with PostgreSQL has, so the test gives one of them two.
#[test]
#[ignore = "needs PostgreSQL and root: make test"]
fn an_extension_whose_tables_are_dumped_restores_and_their_lost_rows_are_named() {
    let bench = Bench::start();
    let admin = |database, sql| bench.shell("psql -qc \"$SQL\"", &[("SQL", sql), ("PGDATABASE", database)]).unwrap();
    let install = "CREATE EXTENSION citext; CREATE TABLE untouched (id int); CREATE TABLE amended (id int); \
                   ALTER EXTENSION citext ADD TABLE untouched; ALTER EXTENSION citext ADD TABLE amended; \
                   UPDATE pg_extension SET extconfig = ARRAY['untouched', 'amended']::regclass[], \
                     extcondition = ARRAY['', ''] WHERE extname = 'citext'";
    for name in ["maps", "copy"] {
        bench.create(name);
        admin(name, install);
    }
    admin("maps", "INSERT INTO amended VALUES (1)");
    bench.sql("maps", "CREATE TABLE \"amended too\" AS SELECT 'Oslo'::citext AS place");
    bench.dump_plainly("maps");
    let said = bench.restore("maps");
    assert_eq!(said, "the rows that were added to public.amended, a table of an extension\nrestored maps/old.dump");
    assert_eq!(bench.sql("copy", "TABLE \"amended too\""), "Oslo");
}

#[test]
#[ignore = "needs PostgreSQL and root: make test"]
fn the_dumps_remember_every_restore() {
    let bench = Bench::start();
    bench.create("app");
    bench.sql("app", "CREATE TABLE notes ()");
    let mark = json!({"homelabOwner": "restore-a/b", "restored": "restore-3", "earlierRestores": ["restore-2"]});
    bench.sql("postgres", &format!("COMMENT ON ROLE app IS '{mark}'"));
    bench.back_up("1").unwrap();
    bench.shell(&source("postgres_database/dumps.sh"), &[("FOLDER", "app")]).unwrap();
    let report = fs::read_to_string(bench.folder.path().join("said")).unwrap();
    let mut ids: Vec<_> = report.lines().find_map(|it| it.strip_prefix("restored ")).unwrap().split(',').collect();
    ids.sort_unstable();
    assert_eq!(ids, ["restore-2", "restore-3"]);
}

#[test]
#[ignore = "needs PostgreSQL and root: make test"]
fn dumps_go_on_in_spite_of_dropped_tables_a_wrong_clock_and_a_full_claim_and_never_hide_a_good_one() {
    let bench = Bench::start();
    bench.create("app");
    let grow = "INSERT INTO noise SELECT sha512(random()::text::bytea) FROM generate_series(1, 6000)";
    bench.sql("app", &format!("CREATE TABLE noise (bytes bytea); CREATE TABLE work (); {grow}"));

    // The table is dropped only once pg_dump has listed it and waits for its lock.
    let drop = "BEGIN; DROP TABLE work; DO $$ BEGIN \
                  WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP PERFORM pg_sleep(0.05); END LOOP; \
                END $$; COMMIT";
    std::thread::scope(|scope| {
        scope.spawn(|| bench.sql("app", &format!("SET statement_timeout = '100s'; {drop}")));
        becomes("1", || bench.sql("app", "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"));
        bench.back_up("9").unwrap();
    });

    // To this dump, the clock is now behind.
    let first = bench.names("app").remove(0);
    bench.shell(&format!("mv app/{first} app/2999{}", &first[4..]), &[]).unwrap();
    let said: Vec<_> = (0..5).map(|_| bench.back_up("9").unwrap()).collect();
    assert_has(&said[4], "The claim of dumps is full, so fewer than 9 are kept of app");
    let kept = bench.names("app");
    assert!(kept.len() == 4 && kept.iter().all(|name| name.starts_with("2999") && name[4..] > first[4..]), "{kept:?}");

    // The server says that its own disk is full.
    let full = "CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS \
                  $$ BEGIN RAISE 'could not write: No space left on device'; END $$; \
                CREATE EVENT TRIGGER refuse ON login EXECUTE FUNCTION refuse()";
    let admin = |sql| {
        bench.shell("psql -qc \"$SQL\" app", &[("SQL", sql), ("PGOPTIONS", "-c event_triggers=off")]).unwrap();
    };
    admin(full);
    let said = bench.back_up("9").unwrap_err();
    assert!(said.contains("No space left") && !said.contains("claim of dumps is full"), "{said}");
    assert_eq!(bench.names("app"), kept);
    admin("DROP FUNCTION refuse CASCADE");

    // No dump is given up for one that cannot fit, nor for one that has nothing.
    (0..4).for_each(|_| _ = bench.sql("app", grow));
    assert_has(&bench.back_up("9").unwrap_err(), "the claim of dumps is full; raise backup.storage.size");
    assert_eq!(bench.names("app"), kept);
    bench.sql("app", "DROP TABLE noise");
    bench.back_up("4").unwrap();
    assert_eq!(bench.names("app"), kept);
}

//! Objects that several tests need.

use crate::prelude::*;

pub fn environment(name: &str) -> Value {
    resource("Environment", name, json!({"domain": format!("{name}.example.com"), "tls": {"issuer": "cluster-issuer"}}))
}

pub fn database(name: &str, cluster: &str) -> Value {
    resource("PostgresDatabase", name, json!({"cluster": cluster}))
}

/// The Postgres server of an Environment that is named after its namespace.
pub struct Postgres {
    pub namespace: Namespace,
    pub name: String,
}

/// For tests that leave the server itself alone. Its ref is `common/common`.
pub static COMMON: LazyLock<Postgres> = LazyLock::new(|| Postgres::start("common"));
static CLIENT: LazyLock<Namespace> = LazyLock::new(|| {
    let namespace = Namespace::create("client");
    namespace.apply(&idle_pod("psql", "postgres:17", None));
    namespace.await_ready("pod/psql");
    namespace
});

impl Postgres {
    pub fn start(name: &str) -> Self {
        let postgres = Self { namespace: Namespace::create(name), name: format!("{name}-postgres-cluster") };
        postgres.namespace.apply(&environment(name));
        postgres.namespace.await_ready(&postgres.object());
        postgres
    }

    pub fn object(&self) -> String {
        format!("postgrescluster/{}", self.name)
    }

    pub fn pod(&self) -> String {
        format!("pod/{}-0", self.name)
    }

    pub fn claim(&self) -> String {
        format!("pvc/{0}-{0}-0", self.name)
    }

    /// As the administrator, from inside the pod.
    #[track_caller]
    pub fn admin(&self, database: &str, sql: &str) -> String {
        self.namespace.exec(&self.pod(), &["psql", "-U", "postgres", "-qAtd", database, "-c", sql]).unwrap()
    }

    /// The URL of the administrator, from the cluster's Secret.
    pub fn admin_url(&self) -> String {
        let secret = self.namespace.secret(&self.name);
        let [user, password, host, port, database] =
            ["username", "password", "host", "port", "database"].map(|key| &secret[key]);
        format!("postgresql://{user}:{password}@{host}:{port}/{database}")
    }
}

/// From a pod in another namespace, through DNS and the Service.
pub fn psql(url: &str, sql: &str) -> Result<String, String> {
    CLIENT.exec("psql", &["env", "PGCONNECT_TIMEOUT=5", "psql", url, "-qAtc", sql])
}

/// Waits for a PostgresDatabase to work, and returns the URL from its Secret.
#[track_caller]
pub fn database_url(namespace: &Namespace, name: &str) -> String {
    namespace.await_ready(&format!("postgresdatabase/{name}"));
    let url = namespace.secret(&format!("{name}-postgres-database"))["url"].clone();
    eventually(|| psql(&url, "SELECT 1"));
    url
}

/// Makes a database that holds the row `precious` in table `notes`, and returns its URL.
#[track_caller]
pub fn database_with_row(namespace: &Namespace, manifest: &Value) -> String {
    namespace.apply(manifest);
    let url = database_url(namespace, text(&manifest["metadata"]["name"]));
    psql(&url, "CREATE TABLE notes (id serial PRIMARY KEY, note text); INSERT INTO notes (note) VALUES ('precious')")
        .unwrap();
    url
}

#[track_caller]
pub fn await_row(url: &str) {
    assert_eq!(eventually(|| psql(url, "SELECT note FROM notes WHERE id = 1")), "precious");
}

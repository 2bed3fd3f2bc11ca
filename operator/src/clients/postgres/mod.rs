//! Connections to a Postgres server.

mod tls;

use std::{error::Error as _, time::Duration};

use homelab_api::Reason;
pub use tls::Tls;
use tokio_postgres::{Client, Config, NoTls, config::SslMode};

use crate::runtime::Halt;

/// A server and the account that administers it.
#[derive(Clone)]
pub struct Server {
    /// The name that apps use.
    pub host: String,
    pub port: u16,
    /// Where the operator connects.
    pub address: String,
    pub tls: Tls,
    pub admin: Login,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
    pub database: String,
}

impl Server {
    /// Opens a connection, which closes when the client is dropped. No connection outlives its pass, so the limit on
    /// passes also limits connections.
    pub async fn connect(&self, login: &Login) -> Result<Client, tokio_postgres::Error> {
        let mut config = Config::new();
        config
            .host(&self.address)
            .port(self.port)
            .user(&login.user)
            .password(&login.password)
            .dbname(&login.database)
            .application_name("homelab-operator")
            // An app controls its database's settings and schemas. These override them, so that nothing of the
            // app's runs with the administrator's rights or holds up a pass.
            .options(
                "-c search_path=pg_catalog,pg_temp -c role=none -c default_transaction_read_only=off \
                 -c statement_timeout=60s -c lock_timeout=10s",
            )
            .connect_timeout(Duration::from_secs(5));
        match &self.tls {
            Tls::Disable => config.connect(NoTls).await.map(drive),
            Tls::Require(connector) | Tls::VerifyFull(connector) => {
                config.ssl_mode(SslMode::Require).connect(connector.clone()).await.map(drive)
            }
        }
    }

    /// Connects to an app's database as the administrator.
    pub async fn connect_to(&self, database: &str) -> Result<Client, tokio_postgres::Error> {
        self.connect(&Login { database: database.into(), ..self.admin.clone() }).await
    }
}

pub async fn has_database(client: &Client, name: &str) -> Result<bool, tokio_postgres::Error> {
    Ok(client.query_opt("SELECT FROM pg_database WHERE datname = $1", &[&name]).await?.is_some())
}

fn drive((client, connection): (Client, impl Future<Output: Send> + Send + 'static)) -> Client {
    tokio::spawn(connection);
    client
}

impl From<tokio_postgres::Error> for Halt {
    fn from(error: tokio_postgres::Error) -> Self {
        // On its own the error says no more than "db error".
        let message = match (error.as_db_error(), error.source()) {
            (Some(server), _) => format!("Postgres: {}", server.message()),
            (None, Some(cause)) => format!("Postgres: {error}: {cause}"),
            (None, None) => format!("Postgres: {error}"),
        };
        Self::failed(Reason::PostgresError, message)
    }
}

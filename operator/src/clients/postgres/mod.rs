//! Connections to a Postgres server.

mod tls;

use std::{error::Error as _, time::Duration};

use homelab_api::Reason;
pub use tls::Tls;
use tokio_postgres::{Client, Config, NoTls, config::SslMode, error::SqlState};

use crate::runtime::{Halt, PASS_TIMEOUT};

/// The longest that connecting and logging in may take together.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub enum ConnectError {
    Failed(tokio_postgres::Error),
    /// The server at this address did not finish the login in time.
    Silent(String),
}

impl ConnectError {
    pub fn code(&self) -> Option<&SqlState> {
        match self {
            Self::Failed(error) => error.code(),
            Self::Silent(_) => None,
        }
    }
}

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
    pub async fn connect(&self, login: &Login) -> Result<Client, ConnectError> {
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
        let connect = async {
            match &self.tls {
                Tls::Disable => config.connect(NoTls).await.map(drive),
                Tls::Require(connector) | Tls::VerifyFull(connector) => {
                    config.ssl_mode(SslMode::Require).connect(connector.clone()).await.map(drive)
                }
            }
        };
        match tokio::time::timeout(LOGIN_TIMEOUT, connect).await {
            Ok(outcome) => outcome.map_err(ConnectError::Failed),
            Err(_) => Err(ConnectError::Silent(format!("{}:{}", self.host, self.port))),
        }
    }

    /// Connects to an app's database as the administrator.
    pub async fn connect_to(&self, database: &str) -> Result<Client, ConnectError> {
        self.connect(&Login { database: database.into(), ..self.admin.clone() }).await
    }
}

pub async fn has_database(client: &Client, name: &str) -> Result<bool, tokio_postgres::Error> {
    Ok(client.query_opt("SELECT FROM pg_database WHERE datname = $1", &[&name]).await?.is_some())
}

fn drive((client, connection): (Client, impl Future<Output: Send> + Send + 'static)) -> Client {
    // A connection that awaits an answer stays open without its client, so a silent server could keep it for ever.
    tokio::spawn(tokio::time::timeout(PASS_TIMEOUT, connection));
    client
}

impl From<ConnectError> for Halt {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Failed(error) => error.into(),
            ConnectError::Silent(address) => Self::failed(
                Reason::PostgresError,
                format!(
                    "Postgres: {address} did not answer within {} s; check that a working server has that address",
                    LOGIN_TIMEOUT.as_secs()
                ),
            ),
        }
    }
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

//! Connections to a Postgres server.

use std::{error::Error as _, time::Duration};

use tokio_postgres::{Client, Config, NoTls};

use crate::frame::Halt;

/// A server and the account that administers it.
#[derive(Clone)]
pub struct Server {
    /// The name that apps use.
    pub host: String,
    pub port: u16,
    /// Where the operator connects.
    pub address: String,
    pub admin: Login,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
    pub database: String,
}

impl Server {
    /// The connection closes with the client. No pass keeps one, so the number of passes bounds their number.
    pub async fn connect(&self, login: &Login) -> Result<Client, tokio_postgres::Error> {
        let (client, connection) = Config::new()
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
            .connect_timeout(Duration::from_secs(5))
            .connect(NoTls)
            .await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Connects to an app's database as the administrator.
    pub async fn connect_to(&self, database: &str) -> Result<Client, tokio_postgres::Error> {
        self.connect(&Login { database: database.into(), ..self.admin.clone() }).await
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
        Self::failed("PostgresError", message)
    }
}

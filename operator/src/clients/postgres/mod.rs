//! Connections to a Postgres server.

mod tls;

use std::{error::Error as _, io, time::Duration};

use homelab_api::Reason;
pub use tls::Tls;
use tokio::{
    io::{AsyncReadExt, Join, Take},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
};
use tokio_postgres::{Client, Config, NoTls, config::SslMode, error::SqlState, tls::MakeTlsConnect};

use crate::runtime::{Halt, PASS_TIMEOUT};

/// The longest that connecting and logging in may take together.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
/// The most that is read from one connection. An app's author can name any host, and a reply is held in memory whole.
const MOST_BYTES: u64 = 8 << 20;

type Socket = Join<Take<OwnedReadHalf>, OwnedWriteHalf>;

#[derive(Debug)]
pub enum ConnectError {
    Unreachable(io::Error),
    Failed(tokio_postgres::Error),
    /// The server at this address did not finish the login in time.
    Silent(String),
}

impl ConnectError {
    pub fn code(&self) -> Option<&SqlState> {
        match self {
            Self::Failed(error) => error.code(),
            Self::Unreachable(_) | Self::Silent(_) => None,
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
            .user(&login.user)
            .password(&login.password)
            .dbname(&login.database)
            .application_name("homelab-operator")
            // An app controls its database's settings and schemas. These override them, so that nothing of the
            // app's runs with the administrator's rights or holds up a pass.
            .options(
                "-c search_path=pg_catalog,pg_temp -c role=none -c default_transaction_read_only=off \
                 -c statement_timeout=60s -c lock_timeout=10s",
            );
        let connect = async {
            let socket = self.socket().await.map_err(ConnectError::Unreachable)?;
            let client = match self.tls.clone() {
                Tls::Disable => config.connect_raw(socket, NoTls).await.map(drive),
                Tls::Require(mut connector) | Tls::VerifyFull(mut connector) => {
                    let Ok(tls) = MakeTlsConnect::<Socket>::make_tls_connect(&mut connector, &self.address);
                    config.ssl_mode(SslMode::Require).connect_raw(socket, tls).await.map(drive)
                }
            };
            client.map_err(ConnectError::Failed)
        };
        let outcome = tokio::time::timeout(LOGIN_TIMEOUT, connect).await;
        outcome.unwrap_or_else(|_| Err(ConnectError::Silent(format!("{}:{}", self.host, self.port))))
    }

    /// Connects to the first of the host's addresses that answers.
    async fn socket(&self) -> io::Result<Socket> {
        let mut failure = io::ErrorKind::NotFound.into();
        for address in tokio::net::lookup_host((&*self.address, self.port)).await? {
            let attempt = tokio::time::timeout(LOGIN_TIMEOUT / 2, TcpStream::connect(address)).await;
            match attempt.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
                Ok(stream) => {
                    stream.set_nodelay(true)?;
                    let (reader, writer) = stream.into_split();
                    return Ok(tokio::io::join(reader.take(MOST_BYTES), writer));
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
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
            ConnectError::Unreachable(error) => {
                Self::failed(Reason::PostgresError, format!("Postgres: error connecting to server: {error}"))
            }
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

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncWriteExt, net::TcpListener};

    use super::*;

    #[tokio::test]
    async fn a_reply_without_an_end_is_broken_off() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, port) = ("127.0.0.1".to_owned(), listener.local_addr().unwrap().port());
        let admin = Login { user: "a".into(), password: "b".into(), database: "c".into() };
        let server = Server { host: address.clone(), address, port, tls: Tls::Disable, admin };
        let send_mebibytes = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            // This starts a notice of a gibibyte.
            stream.write_all(b"N\x40\0\0\0").await.unwrap();
            let (mebibyte, mut sent) = (vec![b'x'; 1 << 20], 0);
            while sent < 100 && stream.write_all(&mebibyte).await.is_ok() {
                sent += 1;
            }
            sent
        };
        let (sent, outcome) = tokio::join!(send_mebibytes, server.connect(&server.admin));
        assert!(matches!(outcome, Err(ConnectError::Failed(_))) && (8..100).contains(&sent), "{sent} {outcome:?}");
    }
}

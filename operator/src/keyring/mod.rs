//! The keyring stores what must outlive the cluster: generated credentials, and who holds a name that several want.
//!
//! ```text
//! operator ── Keyring ── HTTP ── server (a pod of its own) ── a file per entry on a retained volume
//! ```
//!
//! The operator mounts no volume, so it keeps running when the keyring's node is lost. It also does the encrypting, so
//! the server never has the key.

mod access;
mod durable_secret;
mod name_conflict;
pub mod server;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use clap::Args;
pub(crate) use durable_secret::{DurableSecret, completed};
use homelab_api::keyring::{Entry, Keys, Stored};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
pub(crate) use name_conflict::{Contender, settle_name};
use reqwest::{Method, StatusCode};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use self::access::Access;
use crate::runtime::{http, root_cause};

/// How long the Secrets' contents are used before they are read again.
const FRESH: Duration = Duration::from_secs(10);
/// For this long after a failure, calls fail at once, so that passes do not queue up behind a dead node.
const REST: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, thiserror::Error)]
pub enum KeyringError {
    #[error("the keyring is not available: {0}")]
    Away(String),
    #[error("the keyring's entry {0} {1}")]
    Unreadable(String, String),
}

#[derive(Clone, Debug, Args)]
pub struct KeyringSettings {
    /// The keyring's server. Without one, generated values live only in their Secrets
    #[arg(long, env = "HOMELAB_KEYRING_URL", value_name = "URL")]
    pub keyring_url: Option<String>,
    /// The Secret with the server's token, which is made if it is missing
    #[arg(long, env = "HOMELAB_KEYRING_TOKEN_SECRET", value_name = "NAME", default_value = "homelab-keyring")]
    pub keyring_token_secret: String,
    /// The Secret whose key `key` encrypts the entries
    #[arg(long, env = "HOMELAB_KEYRING_KEY_SECRET", value_name = "NAME")]
    pub keyring_key_secret: Option<String>,
}

/// The result of the last try to reach the keyring, and the time until which it is reused.
type Attempt = (Result<Arc<Access>, KeyringError>, Instant);

pub struct Keyring {
    url: String,
    settings: KeyringSettings,
    secrets: Api<Secret>,
    access: tokio::sync::Mutex<Option<Attempt>>,
    reached: AtomicBool,
    answering: AtomicBool,
}

/// An entry as it was read.
pub struct Found {
    pub entry: Entry,
    /// Whether it is stored as it would be now. It is not if it is still plain, or encrypted with a former key.
    pub current: bool,
}

/// The id under which the server stores an entry. It is a hash, because an entry's name can be too long for a file.
fn id_of(name: &str) -> String {
    Sha256::digest(name).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Keyring {
    /// Returns `None` if the keyring is switched off.
    pub fn new(client: Client, namespace: &str, settings: &KeyringSettings) -> Option<Self> {
        Some(Self {
            url: settings.keyring_url.as_ref()?.trim_end_matches('/').into(),
            settings: settings.clone(),
            secrets: Api::namespaced(client, namespace),
            access: tokio::sync::Mutex::default(),
            reached: AtomicBool::new(false),
            answering: AtomicBool::new(true),
        })
    }

    /// Makes the token that the server's pod waits for, and logs when the server comes and goes. Never returns.
    pub async fn attend(&self) {
        loop {
            let outcome = self.call(Method::GET, &id_of(""), None).await;
            match (&outcome, self.answering.swap(outcome.is_ok(), Ordering::Relaxed)) {
                (Err(error), true) => tracing::warn!("{error}"),
                (Ok(_), false) => tracing::info!("the keyring is available"),
                _ => {}
            }
            tokio::time::sleep(if outcome.is_ok() { FRESH * 3 } else { REST }).await;
        }
    }

    /// Whether the keyring has ever answered in this cluster.
    pub fn was_reached(&self) -> bool {
        self.reached.load(Ordering::Relaxed)
    }

    pub async fn cluster(&self) -> Result<String, KeyringError> {
        Ok(self.access().await?.cluster.clone())
    }

    pub async fn keys(&self) -> Result<Keys, KeyringError> {
        Ok(self.access().await?.keys.clone())
    }

    /// Every entry as it is stored, one on each line. It is `None` if an entry went away while they were read.
    pub async fn lines(&self) -> Result<Option<Vec<u8>>, KeyringError> {
        self.call(Method::GET, "", None).await
    }

    pub async fn get(&self, name: &str) -> Result<Option<Found>, KeyringError> {
        let Some(text) = self.call(Method::GET, &id_of(name), None).await? else { return Ok(None) };
        let access = self.access().await?;
        let opened = Stored::parse(&text).and_then(|stored| match stored.name == name {
            true => stored.open(&access.keys),
            false => Err("has another entry's content".into()),
        });
        let (entry, current) = opened.map_err(|why| KeyringError::Unreadable(name.into(), why))?;
        Ok(Some(Found { entry, current }))
    }

    /// Stores an entry, which is on disk when this returns.
    pub async fn put(&self, name: &str, entry: &Entry) -> Result<(), KeyringError> {
        let stored = Stored::seal(name, entry, &self.access().await?.keys);
        let stored = stored.map_err(|why| KeyringError::Unreadable(name.into(), why))?;
        self.call(Method::PUT, &id_of(name), Some(&stored)).await?;
        tracing::info!(entry = name, "wrote to the keyring");
        Ok(())
    }

    pub async fn remove(&self, name: &str) -> Result<bool, KeyringError> {
        Ok(self.call(Method::DELETE, &id_of(name), None).await?.is_some())
    }

    async fn access(&self) -> Result<Arc<Access>, KeyringError> {
        let mut access = self.access.lock().await;
        if let Some((known, _)) = access.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return known.clone();
        }
        let loaded = tokio::time::timeout(TIMEOUT, Access::load(&self.secrets, &self.settings)).await;
        let loaded = loaded.unwrap_or_else(|_| Err("the API server did not answer".into()));
        let loaded = loaded.map(Arc::new).map_err(KeyringError::Away);
        if let Ok(loaded) = &loaded {
            self.reached.store(loaded.reached, Ordering::Relaxed);
        }
        *access = Some((loaded.clone(), Instant::now() + if loaded.is_ok() { FRESH } else { REST }));
        loaded
    }

    /// Makes one request to the server. It returns `None` if the entry does not exist.
    async fn call(&self, method: Method, id: &str, body: Option<&Stored>) -> Result<Option<Vec<u8>>, KeyringError> {
        let access = self.access().await?;
        let exchange = async {
            let mut request = http::client()?.request(method, format!("{}/entries/{id}", self.url));
            if let Some(body) = body {
                request = request.json(body);
            }
            let silent = |error: reqwest::Error| format!("{} does not answer: {}", self.url, root_cause(&error));
            let response = request.bearer_auth(&access.token).timeout(TIMEOUT).send().await.map_err(silent)?;
            // Our server says 204 for a missing entry. Any web server can say 404, and taking that for a missing entry
            // would make the operator generate new values.
            match (response.status(), response.bytes().await.map_err(silent)?) {
                (StatusCode::OK, content) => Ok(Some(content.into())),
                (StatusCode::NO_CONTENT, _) => Ok(None),
                (status, why) => Err(format!("{} says {status}: {}", self.url, String::from_utf8_lossy(&why))),
            }
        };
        let outcome = exchange.await.map_err(KeyringError::Away);
        match &outcome {
            Err(error) => *self.access.lock().await = Some((Err(error.clone()), Instant::now() + REST)),
            Ok(_) if self.reached.swap(true, Ordering::Relaxed) => {}
            Ok(_) => access::mark_reached(&self.secrets, &self.settings).await,
        }
        outcome
    }
}

//! Leader election. A leader that cannot renew gives up before any other instance may take over, and only
//! local clocks are compared, so neither a partition nor clock skew yields two leaders.

use std::time::Duration;

use homelab_api::labels::LEASE;
use k8s_openapi::{
    api::coordination::v1::{self, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, PostParams},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::outcome::root_cause;

/// How long others leave an unchanged lease alone.
const DURATION: Duration = Duration::from_secs(30);
/// How long the leader goes on without a renewal.
const DEADLINE: Duration = Duration::from_secs(20);
const RENEW: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);

pub struct Lease {
    api: Api<v1::Lease>,
    identity: String,
    /// The last version of the lease that was seen with another holder, and when it was first seen.
    seen: Mutex<Option<(Option<String>, Instant)>>,
}

impl Lease {
    pub fn new(client: Client, namespace: &str, identity: String) -> Self {
        Self { api: Api::namespaced(client, namespace), identity, seen: Mutex::default() }
    }

    pub async fn acquire(&self) {
        let mut announced = false;
        loop {
            match timeout(RENEW, self.try_hold()).await {
                Ok(Ok(true)) => return,
                Ok(Ok(false)) if announced => {}
                Ok(Ok(false)) => {
                    tracing::info!("another instance is active; standing by");
                    announced = true;
                }
                Ok(Err(error)) => tracing::warn!("cannot take the lease: {}", root_cause(&error)),
                Err(_) => tracing::warn!("cannot take the lease: the API server did not answer"),
            }
            sleep(RETRY).await;
        }
    }

    /// Returns when the lease is, or may be, lost.
    pub async fn keep(&self) {
        let (mut renewed, mut pause) = (Instant::now(), RENEW);
        loop {
            sleep(pause).await;
            let started = Instant::now();
            match timeout_at(renewed + DEADLINE, self.try_hold()).await {
                Ok(Ok(true)) => (renewed, pause) = (started, RENEW),
                Ok(Err(error)) if started < renewed + DEADLINE => {
                    tracing::warn!("cannot renew the lease: {}", root_cause(&error));
                    pause = RETRY;
                }
                _ => return,
            }
        }
    }

    pub async fn release(&self) {
        let release = async {
            let mut lease = self.api.get(LEASE).await?;
            if lease.spec.take_if(|spec| spec.holder_identity.as_ref() == Some(&self.identity)).is_some() {
                self.api.replace(LEASE, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        // If this fails, the lease expires by itself.
        let _ = timeout(RENEW, release).await;
    }

    async fn try_hold(&self) -> kube::Result<bool> {
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: DURATION.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        // Both writes fail if another instance wrote first.
        match self.api.get_opt(LEASE).await? {
            Some(lease) if self.is_taken(&lease) => return Ok(false),
            Some(lease) => self.api.replace(LEASE, &PostParams::default(), &v1::Lease { spec, ..lease }).await?,
            None => {
                let metadata = ObjectMeta { name: Some(LEASE.into()), ..ObjectMeta::default() };
                self.api.create(&PostParams::default(), &v1::Lease { metadata, spec }).await?
            }
        };
        Ok(true)
    }

    fn is_taken(&self, lease: &v1::Lease) -> bool {
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref());
        if holder.is_none_or(|holder| holder.is_empty() || holder == self.identity) {
            return false;
        }
        let mut seen = self.seen.lock();
        seen.take_if(|(version, _)| *version != lease.resource_version());
        seen.get_or_insert_with(|| (lease.resource_version(), Instant::now())).1.elapsed() < DURATION
    }
}

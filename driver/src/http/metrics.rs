//! `/metrics` for Prometheus, and the same facts of pools and volumes as JSON for the status.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use homelab_api::driver::{Fault, FaultKind, NodeUsage, PoolHealth, PoolUsage, USAGE_PATH};
use prometheus_client::{encoding::text, registry::Registry};
use tokio::{sync::Mutex, task::spawn_blocking, time::timeout};

use super::{Calls, Claims, gauges::Gauges};
use crate::store::{Meter, Reading, Store};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// How long a reading may take. It is less than the status and Prometheus wait, so that a disk which hangs is reported
/// as such, and not as a driver that does not answer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(4);

struct Metrics {
    calls: Calls,
    claims: Option<Claims>,
    /// A meter is locked for as long as its reading takes, so that requests cannot pile up as threads.
    meters: Vec<(PathBuf, Arc<Mutex<Meter>>)>,
}

pub fn router(calls: Calls, store: &Arc<Store>, claims: Option<Claims>) -> Router {
    let meters = Meter::all(store).map(|(path, meter)| (path, Arc::new(Mutex::new(meter)))).collect();
    let metrics = Arc::new(Metrics { calls, claims, meters });
    Router::new().route("/metrics", get(scrape)).route(USAGE_PATH, get(usage)).with_state(metrics)
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> Response {
    // The claims are listed first, so that a volume which is made meanwhile is not taken for one without data.
    let claimed = match &metrics.claims {
        Some(claims) => claims.list().await,
        None => None,
    };
    let (usage, health) = metrics.read().await;
    reply(OPEN_METRICS, move || metrics.encode(Gauges { usage, health, claimed }).ok()).await
}

async fn usage(State(metrics): State<Arc<Metrics>>) -> Response {
    let (pools, health) = metrics.read().await;
    let usage = NodeUsage { version: env!("CARGO_PKG_VERSION").into(), pools, health: Some(health) };
    reply("application/json", move || serde_json::to_string(&usage).ok()).await
}

/// Encodes on a blocking thread, because thousands of volumes would hold up the CSI calls.
async fn reply(content_type: &'static str, encode: impl FnOnce() -> Option<String> + Send + 'static) -> Response {
    match spawn_blocking(encode).await {
        Ok(Some(text)) => ([(CONTENT_TYPE, content_type)], text).into_response(),
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

impl Metrics {
    /// Reads all pools at once, each on a thread of its own.
    async fn read(&self) -> (Vec<PoolUsage>, Vec<PoolHealth>) {
        let start = |meter: Arc<Mutex<Meter>>| {
            tokio::spawn(timeout(TIMEOUT, async move {
                let mut meter = meter.lock_owned().await;
                spawn_blocking(move || meter.read()).await
            }))
        };
        let tasks: Vec<_> = self.meters.iter().map(|(path, meter)| (path, start(meter.clone()))).collect();
        let mut readings = Vec::new();
        for (path, task) in tasks {
            readings.push(match task.await {
                Ok(Ok(Ok(reading))) => reading,
                Ok(Err(_)) => {
                    let why = format!("its disk has not answered for {} s", TIMEOUT.as_secs());
                    Reading::down(path, Fault::new(FaultKind::Hung, why))
                }
                Ok(Ok(Err(cause))) | Err(cause) => Reading::down(path, Fault::new(FaultKind::Other, cause)),
            });
        }
        readings.into_iter().map(|reading| (reading.usage, reading.health)).unzip()
    }

    fn encode(&self, gauges: Gauges) -> Result<String, fmt::Error> {
        let (mut registry, mut encoded) = (Registry::default(), String::new());
        self.calls.register(&mut registry);
        registry.register_collector(Box::new(gauges));
        text::encode(&mut encoded, &registry).map(|()| encoded)
    }
}

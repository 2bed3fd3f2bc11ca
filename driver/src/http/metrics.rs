//! `/metrics` for Prometheus, and the same figures of pools and volumes as JSON for the status.

use std::{fmt, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use homelab_api::driver::{NodeUsage, PoolUsage, USAGE_PATH};
use prometheus_client::{encoding::text, registry::Registry};
use tokio::sync::Mutex;

use super::{Calls, gauges::Gauges};
use crate::store::{Meter, Store};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// How long a reading may take. It is half of Prometheus's default timeout, so that the calls are still reported while
/// a disk hangs.
const TIMEOUT: Duration = Duration::from_secs(5);

struct Metrics {
    calls: Calls,
    store: Arc<Store>,
    /// The meter is locked for as long as a reading takes, so that requests cannot pile up as threads.
    meter: Arc<Mutex<Meter>>,
}

pub fn router(calls: Calls, store: Arc<Store>) -> Router {
    let metrics = Arc::new(Metrics { calls, store, meter: Arc::default() });
    Router::new().route("/metrics", get(scrape)).route(USAGE_PATH, get(usage)).with_state(metrics)
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> Response {
    reply(OPEN_METRICS, metrics.read(Metrics::encode).await.ok())
}

async fn usage(State(metrics): State<Arc<Metrics>>) -> Response {
    let version = env!("CARGO_PKG_VERSION");
    let encoded = metrics.read(move |_, pools| serde_json::to_string(&NodeUsage { version: version.into(), pools }));
    reply("application/json", encoded.await.ok())
}

fn reply(content_type: &'static str, text: Option<String>) -> Response {
    match text {
        Some(text) => ([(CONTENT_TYPE, content_type)], text).into_response(),
        None => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

impl Metrics {
    /// Measures the pools and encodes the result, on a blocking thread. If that takes too long, every pool is down.
    async fn read<T: Send + 'static>(
        self: Arc<Self>,
        encode: impl Fn(&Self, Vec<PoolUsage>) -> T + Copy + Send + Sync + 'static,
    ) -> T {
        let full = async {
            let (mut meter, metrics) = (self.meter.clone().lock_owned().await, self.clone());
            tokio::task::spawn_blocking(move || encode(&metrics, meter.read(&metrics.store))).await.ok()
        };
        let encoded = tokio::time::timeout(TIMEOUT, full).await.ok().flatten();
        encoded.unwrap_or_else(|| encode(&self, Meter::all_down(&self.store)))
    }

    fn encode(&self, readings: Vec<PoolUsage>) -> Result<String, fmt::Error> {
        let (mut registry, mut encoded) = (Registry::default(), String::new());
        self.calls.register(&mut registry);
        registry.register_collector(Box::new(Gauges(readings)));
        text::encode(&mut encoded, &registry).map(|()| encoded)
    }
}

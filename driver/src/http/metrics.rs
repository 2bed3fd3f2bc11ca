//! `/metrics`, for Prometheus.

use std::{fmt, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use homelab_api::driver::PoolUsage;
use prometheus_client::{encoding::text, registry::Registry};
use tokio::sync::Mutex;

use super::{Calls, gauges::Gauges};
use crate::store::{Meter, Store};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Half of Prometheus's default timeout, so that the calls are still reported while a disk hangs.
const TIMEOUT: Duration = Duration::from_secs(5);

struct Metrics {
    calls: Calls,
    store: Arc<Store>,
    /// Locked for as long as a reading takes, so scrapes cannot pile up as threads.
    meter: Arc<Mutex<Meter>>,
}

pub fn router(calls: Calls, store: Arc<Store>) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state(Arc::new(Metrics { calls, store, meter: Arc::default() }))
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> Response {
    let full = async {
        let (mut meter, metrics) = (metrics.meter.clone().lock_owned().await, metrics.clone());
        tokio::task::spawn_blocking(move || metrics.encode(meter.read(&metrics.store))).await.ok()
    };
    let encoded = tokio::time::timeout(TIMEOUT, full).await.ok().flatten();
    match encoded.unwrap_or_else(|| metrics.encode(Meter::all_down(&metrics.store))) {
        Ok(text) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(fmt::Error) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

impl Metrics {
    fn encode(&self, readings: Vec<PoolUsage>) -> Result<String, fmt::Error> {
        let (mut registry, mut encoded) = (Registry::default(), String::new());
        self.calls.register(&mut registry);
        registry.register_collector(Box::new(Gauges(readings)));
        text::encode(&mut encoded, &registry).map(|()| encoded)
    }
}

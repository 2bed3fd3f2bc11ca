//! Counts and times gRPC calls for the metrics.

use std::time::Instant;

use axum::{
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};
use tonic::{Code, service::Routes};

/// The histogram's buckets, which range from a mount to a long copy.
const SECONDS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 300.0];

type Labels<const N: usize> = [(&'static str, String); N];

#[derive(Clone)]
pub struct Calls {
    counts: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
}

/// A running call. It is counted when it is dropped, so that a call whose client hangs up is counted too.
struct Call {
    calls: Calls,
    method: String,
    code: Code,
    started: Instant,
}

impl Default for Calls {
    fn default() -> Self {
        Self { counts: Family::default(), durations: Family::new_with_constructor(|| Histogram::new(SECONDS)) }
    }
}

impl Calls {
    pub fn observe(&self, routes: Routes) -> Routes {
        routes.into_axum_router().layer(middleware::from_fn_with_state(self.clone(), observe)).into()
    }

    pub(super) fn register(&self, registry: &mut Registry) {
        registry.register("homelab_csi_calls", "CSI calls that have ended, by gRPC code", self.counts.clone());
        registry.register("homelab_csi_call_duration_seconds", "How long CSI calls took", self.durations.clone());
    }
}

async fn observe(State(calls): State<Calls>, request: Request, next: Next) -> Response {
    let method = request.uri().path().rsplit('/').next().unwrap_or_default().into();
    let mut call = Call { calls, method, code: Code::Cancelled, started: Instant::now() };
    let response = next.run(request).await;
    // No call streams, so a failure's code is in the headers. Only a success has it in the trailers.
    call.code = response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
    response
}

impl Drop for Call {
    fn drop(&mut self) {
        // All unknown methods share one label, so that a client cannot add labels without bound.
        let method = if self.code == Code::Unimplemented { "unknown".into() } else { std::mem::take(&mut self.method) };
        // The codes are spelt as in Go, so that they match the sidecars' metrics.
        let code = match self.code {
            Code::Ok => "OK".into(),
            Code::Cancelled => "Canceled".into(),
            other => format!("{other:?}"),
        };
        self.calls.durations.get_or_create(&[("method", method.clone())]).observe(self.started.elapsed().as_secs_f64());
        self.calls.counts.get_or_create(&[("method", method), ("code", code)]).inc();
    }
}

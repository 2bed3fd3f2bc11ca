//! The report as a live page. It has no login, so it listens only on loopback, where a port-forward reaches it.

use std::{convert::Infallible, net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::{self, Next},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
    routing::get,
};
use tokio::{
    net::TcpListener,
    sync::{Notify, watch},
};

use super::{Observer, Source};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// The reports for the page. One look at the cluster serves all viewers.
#[derive(Default)]
struct Feed {
    /// A report's JSON, while there are viewers.
    latest: watch::Sender<Option<Arc<str>>>,
    arrival: Notify,
}

pub async fn start(source: Source, port: u16) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    let feed = Arc::new(Feed::default());
    let file = |kind: &'static str, body: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], body));
    let router = Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("index.html")))
        .route("/page.css", file("text/css; charset=utf-8", include_str!("page.css")))
        .route("/page.js", file("text/javascript; charset=utf-8", include_str!("page.js")))
        .route("/icon.svg", file("image/svg+xml", include_str!("icon.svg")))
        .route("/events", get(events))
        .layer(middleware::from_fn(guard))
        .with_state(feed.clone());
    tokio::spawn(axum::serve(listener, router).into_future());
    tokio::spawn(supply(feed, source));
    Ok(())
}

/// Reads the cluster only while someone looks, and keeps nothing afterwards.
async fn supply(feed: Arc<Feed>, source: Source) {
    loop {
        feed.arrival.notified().await;
        tracing::debug!("the page has a viewer");
        let mut observer = Observer::new(source.clone());
        let mut last = None;
        loop {
            let report = tokio::select! {
                biased;
                () = feed.latest.closed() => break,
                report = observer.next(last.as_ref()) => report,
            };
            feed.latest.send_replace(serde_json::to_string(&report).ok().map(Into::into));
            last = Some(report);
        }
        feed.latest.send_replace(None);
        tracing::debug!("the page has no viewer");
    }
}

async fn events(State(feed): State<Arc<Feed>>) -> impl IntoResponse {
    let mut reports = feed.latest.subscribe();
    reports.mark_changed();
    feed.arrival.notify_one();
    let stream = futures::stream::unfold(reports, |mut reports| async {
        loop {
            reports.changed().await.ok()?;
            let Some(json) = reports.borrow_and_update().clone() else { continue };
            return Some((Ok::<_, Infallible>(Event::default().data(json)), reports));
        }
    });
    // Writing is also how a viewer that vanished is noticed.
    Sse::new(stream).keep_alive(KeepAlive::default())
}

async fn guard(request: Request, next: Next) -> Response {
    let mut response = match request.headers().get(header::HOST).is_some_and(is_local) {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, "open this page at localhost, through kubectl port-forward\n").into_response(),
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Whether a request names a loopback host. Any web site can point a name of its own at 127.0.0.1, and could then read
/// the page through its visitor's browser.
fn is_local(host: &HeaderValue) -> bool {
    let local = |host: &str| ["localhost", "127.0.0.1", "[::1]"].iter().any(|name| name.eq_ignore_ascii_case(host));
    Authority::try_from(host.as_bytes()).is_ok_and(|host| !host.as_str().contains('@') && local(host.host()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_names_are_served() {
        let served = |host| is_local(&HeaderValue::from_static(host));
        assert_eq!(["localhost", "LOCALHOST:9000", "127.0.0.1:8080", "[::1]:8080"].map(served), [true; 4]);
        assert_eq!(["", "a.test", "localhost.a.test", "127.0.0.1.a.test:80", "a@localhost"].map(served), [false; 5]);
    }
}

//! The memory of the programs that an install can choose between.

use std::time::Duration;

use homelab_tests::{lab::resource, stand_in::Platform};
use serde_json::json;

use crate::{api::Space, app_service, footprint};

pub async fn run() {
    let _platform = Platform::start();
    for (name, gateway) in [("on-istio", json!({"api": "Istio"})), ("on-traefik", json!({"className": "traefik"}))] {
        let (space, off) = (Space::create(name).await, json!({"enabled": false}));
        let spec = json!({"domain": format!("{name}.test"), "tls": {"issuer": "homelab-ca"}, "gateway": gateway, "authentik": off});
        space.make(&[app_service()]).await;
        space.time(&[resource("Environment", name, spec)]).await;
        let route = |app: String| {
            resource(
                "HttpService",
                &app,
                json!({"environment": name, "subdomain": app, "destination": {"host": "app"}}),
            )
        };
        space.time(&(0..10).map(|number| route(format!("app-{number}"))).collect::<Vec<_>>()).await;
    }
    tokio::time::sleep(Duration::from_secs(30)).await;
    for it in footprint::processes_of(&["traefik", "cert-manager", "pilot-", "envoy"]) {
        println!("node{}  {:<30}{:>6.1} MiB resident, {:>5.1} private", it.node, it.role, it.resident, it.private);
    }
}

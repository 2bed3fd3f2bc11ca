//! The settings that k3s's own Traefik needs to serve Environments. k3s reads them from a HelmChartConfig.

use homelab_api::{
    Reason,
    kinds::{bootstrap::Traefik, environment::Environment},
    third_party::{GATEWAY_CLASS, K3S_HELM_CHART, K3S_HELM_CHART_CONFIG},
    values::{
        gateway::{GatewaySpec, RoutingApi},
        names::digest,
    },
};
use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;

use crate::{
    install::overridden,
    kinds::Pass,
    routing::TRAEFIK_CLASS,
    runtime::{Child, Halt, Outcome},
};

/// The hash of the values that we wrote. A chart has only one HelmChartConfig, so a user who configures Traefik
/// writes into ours, and their values must then stay.
const VALUES_HASH: &str = "homelab.mortenolsen.pro/values-hash";

/// Keeps Traefik's settings. It does nothing unless k3s installed Traefik and an Environment can be expected to use it.
pub async fn keep(pass: &Pass, traefik: &Traefik) -> Outcome {
    if !is_wanted(pass).await? || pass.read(&K3S_HELM_CHART.at("kube-system", "traefik")).await?.is_none() {
        return Ok(());
    }
    let (address, class) =
        (K3S_HELM_CHART_CONFIG.at("kube-system", "traefik"), GATEWAY_CLASS.cluster_wide(TRAEFIK_CLASS));
    if pass.read(&address).await?.is_some_and(|live| is_users(&live)) {
        let message = format!(
            "{address} holds your own values, so the operator leaves it alone. Move them to bootstrap.traefik.values \
             and delete it. Or add providers.kubernetesGateway.enabled: true, for long uploads \
             ports.websecure.transport.respondingTimeouts.readTimeout: 0s, and for clients' addresses \
             service.spec.externalTrafficPolicy: Local"
        );
        return pass.read(&class).await?.map(drop).ok_or(Halt::stalled(Reason::Conflict, message));
    }
    let ours = json!({
        "providers": {"kubernetesGateway": {"enabled": true}},
        // Each Environment makes its own Gateway.
        "gateway": {"enabled": false},
        // By default a request must be read within a minute, which cuts long uploads off.
        "ports": {"websecure": {"transport": {"respondingTimeouts": {"readTimeout": "0s"}}}},
        // A node passes on the client's address only to a pod of its own, so every node gets one.
        "service": {"spec": {"externalTrafficPolicy": "Local"}},
        "deployment": {"kind": "DaemonSet"},
    });
    let content = serde_saphyr::to_string(&overridden(ours, &traefik.values)).map_err(|error| {
        Halt::stalled(Reason::InvalidSpec, format!("bootstrap.traefik.values is not valid: {error}"))
    })?;
    let config = Child::new(address, json!({"spec": {"valuesContent": content}}));
    pass.apply(&config.annotated(VALUES_HASH, &digest(&content)).kept()).await?;
    let waiting = Halt::waiting(Reason::NotReady, format!("k3s has not yet restarted Traefik with {class}"));
    pass.read(&class).await?.map(drop).ok_or(waiting)
}

async fn is_wanted(pass: &Pass) -> Outcome<bool> {
    let uses_traefik = |spec: &GatewaySpec| {
        spec.api() == RoutingApi::GatewayApi && spec.class_name() == TRAEFIK_CLASS && spec.existing.is_none()
    };
    let default = pass.settings().default_gateway();
    if uses_traefik(&default) {
        return Ok(true);
    }
    pass.follow_all::<Environment>();
    let users = pass.scan(|it: &Environment| uses_traefik(&it.spec.gateway.or(&default)).then_some(())).await?;
    Ok(!users.is_empty())
}

fn is_users(config: &DynamicObject) -> bool {
    let content = config.data["spec"]["valuesContent"].as_str().unwrap_or_default();
    config.annotations().get(VALUES_HASH) != Some(&digest(content))
}

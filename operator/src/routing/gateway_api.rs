//! Gateway API: a Gateway with two listeners, and an HTTPRoute for each route.

use homelab_api::{
    ObjectName, Reason,
    values::{gateway::Ports, namespace_selector},
};
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{
    CertificateNames, Gateway, Implementation, Route, RoutePlan, conditions, headers, hosts, items, pods,
    site::{HTTP_LISTENER, HTTPS_LISTENER},
    tls, traefik,
};
use crate::runtime::{Child, Halt, Outcome, Pass};

const STANDARD_PORTS: Ports = Ports { http: 80, https: 443 };

/// The ports of the two listeners. Traefik's entry points can be on the standard ports, so a Gateway that it has
/// accepted there stays there.
fn ports(gateway: &Gateway, live: Option<&DynamicObject>) -> Ports {
    let works_on_standard_ports = |live: &DynamicObject| {
        live.data["spec"]["gatewayClassName"] == gateway.site.spec.class_name()
            && listener(&live.data["spec"], HTTPS_LISTENER)["port"] == STANDARD_PORTS.https
            && conditions::has_its_port(listener(&live.data["status"], HTTPS_LISTENER))
    };
    let on_entry_points =
        gateway.implementation == Implementation::Traefik && !live.is_some_and(works_on_standard_ports);
    gateway.site.spec.ports.unwrap_or(if on_entry_points { traefik::ENTRY_POINTS } else { STANDARD_PORTS })
}

/// The listener of this name in a Gateway's spec or status, or null.
pub fn listener<'a>(part: &'a Value, name: &str) -> &'a Value {
    items(&part["listeners"]).find(|listener| listener["name"] == name).unwrap_or(&Value::Null)
}

/// The site's Gateway, and the HTTPRoute that redirects from http. Istio's own API has a setting for that, but Gateway
/// API needs a route.
pub fn gateway_and_redirect(gateway: &Gateway, live: Option<&DynamicObject>) -> [Child; 2] {
    let (site, ports) = (&gateway.site, ports(gateway, live));
    let namespaces = match &site.admitted {
        Some(names) => json!({"from": "Selector", "selector": namespace_selector(names)}),
        None => json!({"from": "All"}),
    };
    let spec = json!({
        "gatewayClassName": site.spec.class_name(),
        "listeners": [
            {"name": HTTP_LISTENER, "hostname": site.wildcard(), "port": ports.http, "protocol": "HTTP"},
            {
                "name": HTTPS_LISTENER, "hostname": site.wildcard(), "port": ports.https, "protocol": "HTTPS",
                "tls": {"mode": "Terminate", "certificateRefs": [{"name": site.tls_secret().name}]},
                "allowedRoutes": {"namespaces": namespaces},
            },
        ],
    });
    let redirect = json!({
        "parentRefs": [{"name": site.name.name, "sectionName": HTTP_LISTENER}],
        "rules": [{"filters": [{"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "statusCode": 301}}]}],
    });
    [
        Child::new(site.gateway(), json!({"metadata": site.dns_metadata(None), "spec": spec})),
        Child::new(site.redirect(), json!({"spec": redirect})),
    ]
}

pub async fn check(pass: &Pass, gateway: &Gateway, live: &DynamicObject) -> Outcome<CertificateNames> {
    let (site, address) = (&gateway.site, gateway.site.gateway());
    if let Some(class) = &gateway.class {
        pass.require(class).await?;
    }
    let (name, spec) = (site.listener(), &live.data["spec"]);
    let (wanted, no_listener) =
        (listener(spec, name), |why: String| Halt::waiting(Reason::NoListener, format!("{address} {why}")));
    if wanted.is_null() {
        let names: Vec<_> = items(&spec["listeners"]).filter_map(|listener| listener["name"].as_str()).collect();
        let cure = "add it, or name another in gateway.listener";
        return Err(no_listener(format!("has no listener {name}, only {}; {cure}", names.join(", "))));
    }
    if !matches!(wanted["protocol"].as_str(), Some("HTTP" | "HTTPS")) {
        return Err(no_listener(format!("does not speak HTTPS on its listener {name}")));
    }
    if let Some(pattern) = wanted["hostname"].as_str().filter(|it| !hosts::routes_some_of(it, &site.domain)) {
        return Err(no_listener(format!("takes only {pattern} on its listener {name}, not {}", site.wildcard())));
    }

    let secrets =
        items(&wanted["tls"]["certificateRefs"]).filter(|it| it["kind"].as_str().is_none_or(|kind| kind == "Secret"));
    let secrets = secrets.filter_map(|it| {
        Some(ObjectName::new(it["namespace"].as_str().unwrap_or(&address.object.namespace), it["name"].as_str()?))
    });
    let names = tls::check_any(pass, secrets, &site.domain).await?;
    if gateway.implementation == Implementation::Traefik {
        // A Traefik that is down writes no status, so this comes first.
        pods::traefik(pass, &address).await?;
    }
    let listeners = [name].into_iter().chain(site.spec.existing.is_none().then_some(HTTP_LISTENER));
    conditions::gateway(&address, live, listeners)?;
    // With addresses in its spec, a Gateway may stand for pods that someone deployed by hand.
    if gateway.is_istio() && items(&spec["addresses"]).next().is_none() {
        pods::deployed_for(pass, &address).await?;
    }
    Ok(names)
}

pub fn route(gateway: &Gateway, route: &Route) -> Outcome<RoutePlan> {
    let Some(service) = &route.backend.service else {
        let message = format!("an HTTPRoute can only lead to a Service, and {} is none", route.backend.host);
        return Err(Halt::stalled(Reason::InvalidSpec, message));
    };
    let mut backend = json!({"name": service.name, "namespace": service.namespace, "port": route.port.port});
    let mut plan = RoutePlan { children: Vec::new(), obstacle: None };
    let ignored = |message| Some(Halt::stalled(Reason::BackendTlsIgnored, message));
    match gateway.implementation {
        Implementation::Traefik if route.alias.is_some() => {
            let cure = "give it no selector and an EndpointSlice with the address instead";
            let message = format!("Traefik does not follow an ExternalName Service such as {service}; {cure}");
            plan.obstacle = Some(Halt::stalled(Reason::InvalidSpec, message));
        }
        Implementation::Traefik if route.tls.is_some() || traefik::guesses_https(&route.port) => {
            if service.namespace == route.name.namespace {
                (backend, plan.children) = traefik::backend(route, service);
            } else {
                plan.obstacle = ignored(format!(
                    "Traefik can be told whether Service {service} speaks TLS only from the namespace {0}; move this \
                     HttpService to {0}",
                    service.namespace
                ));
            }
        }
        Implementation::Other if route.tls.is_some() => {
            plan.obstacle = ignored(format!(
                "only Istio and Traefik can be told to speak https to a backend, and {} is neither; route to an http \
                 port, or set protocol to http and give Service {service} a BackendTLSPolicy",
                gateway.site.gateway()
            ));
        }
        _ => {}
    }

    let set =
        headers::overwritten(gateway.implementation).iter().map(|(name, value)| json!({"name": name, "value": value}));
    let set: Vec<_> = set.collect();
    let modifier = json!({"set": (!set.is_empty()).then_some(set), "remove": headers::removed(gateway.implementation)});
    let parent = gateway.site.gateway().object;
    let spec = json!({
        "parentRefs": [{"name": parent.name, "namespace": parent.namespace, "sectionName": gateway.site.listener()}],
        "hostnames": [route.host],
        "rules": [{
            "filters": [{"type": "RequestHeaderModifier", "requestHeaderModifier": modifier}],
            "backendRefs": [backend],
        }],
    });
    let body = json!({"metadata": gateway.site.dns_metadata(Some(&route.host)), "spec": spec});
    plan.children.push(Child::new(super::http_route(&route.name), body));
    Ok(plan)
}

//! Whatever keeps requests from an app is named in its status, and the status recovers when that is mended.

use crate::prelude::*;

const APP: &str = "httpservice/app";

/// An Environment with the echo app behind a route, and that route's host name.
fn published(name: &str, patch: Value) -> (Namespace, String) {
    let namespace = bare_environment(name, patch);
    start_echo_app(&namespace, "app");
    namespace.apply(&route("app", name, "app"));
    (namespace, format!("app.{name}.example.com"))
}

/// Waits for both the Environment and its route to give this cause.
#[track_caller]
fn await_cause(namespace: &Namespace, cause: &str) {
    namespace.await_waiting(&format!("environment/{}", namespace.name), cause);
    namespace.await_waiting(APP, cause);
}

fn gateway(api_version: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": "Gateway", "metadata": {"name": "edge"}, "spec": spec})
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_destination_must_exist_and_have_the_port() {
    let namespace = bare_environment("nowhere", json!({}));
    namespace.apply(&route("app", "nowhere", "app"));
    namespace.await_waiting(APP, "Service nowhere/app does not exist");
    namespace
        .apply(&service("app", json!([{"name": "web", "port": 80}, {"name": "dns", "port": 8080, "protocol": "UDP"}])));
    namespace.await_waiting(APP, "Service nowhere/app has no port 8080; its TCP ports are: 80 (web)");
    namespace.patch("service/app", json!({"spec": {"ports": [{"port": 8080}]}}));
    namespace.await_ready(APP);
    namespace.delete("service/app");
    namespace.await_waiting(APP, "Service nowhere/app does not exist");

    namespace.kubectl(&["create", "service", "externalname", "app", "--external-name=real.nowhere.svc.cluster.local"]);
    namespace.await_waiting(APP, "Service nowhere/real does not exist");
    namespace.patch(APP, json!({"spec": {"destination": {"host": "nas.outside.test"}}}));
    namespace.await_waiting(APP, "no Istio ServiceEntry declares it with port 8080");
    start_echo_app(&namespace, "nas");
    let spec = json!({
        "hosts": ["nas.outside.test"], "ports": [{"name": "http", "number": 8080, "protocol": "HTTP"}],
        "resolution": "STATIC", "endpoints": [{"address": namespace.field("pod/nas", "/status/podIP")}],
    });
    namespace.apply(&json!({"apiVersion": "networking.istio.io/v1", "kind": "ServiceEntry", "metadata": {"name": "nas"}, "spec": spec}));
    namespace.await_ready(APP);
    if has_istio() {
        Via::Istio.entrance("nowhere").await_app("app.nowhere.example.com", "nowhere");
    }
    namespace.patch("serviceentries.networking.istio.io/nas", json!({"spec": {"exportTo": ["."]}}));
    namespace.await_waiting(APP, "with port 8080 for the namespace homelab");

    // Istio starts TLS by the settings of the Service that an ExternalName stands for, and Traefik follows none.
    namespace.patch("service/app", json!({"spec": {"externalName": "nas.nowhere.svc.cluster.local"}}));
    namespace
        .patch(APP, json!({"spec": {"destination": {"host": "app", "port": {"number": 8443, "protocol": "https"}}}}));
    namespace.await_ready(APP);
    if has_istio() {
        let entrance = Via::Istio.entrance("nowhere");
        becomes(true, || entrance.echo("app.nowhere.example.com", &[]).is_ok_and(|seen| seen["tls"] == true));
    }
    namespace.patch("environment/nowhere", json!({"spec": {"gateway": Via::Traefik.spec()}}));
    assert_has(&namespace.await_stalled(APP, "InvalidSpec"), "Traefik does not follow an ExternalName Service");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_a_gateway_without_a_pod_is_not_ready() {
    let cases = [
        (
            Via::Traefik,
            "podless-traefik",
            "kube-system",
            "daemonset/traefik",
            "DaemonSet kube-system/traefik has no ready pod",
        ),
        (
            Via::Istio,
            "podless-istio",
            "homelab",
            "daemonset/homelab-istio-gateway",
            "no gateway pod has the label istio=",
        ),
        (
            Via::IstioGatewayApi,
            "podless-api",
            "podless-api",
            "deployment/podless-api-istio",
            "Gateway podless-api/podless-api",
        ),
    ];
    for (via, name, home, workload, cause) in cases.into_iter().filter(|case| case.0 == Via::Traefik || has_istio()) {
        let (namespace, host) = published(name, json!({"gateway": via.spec()}));
        namespace.await_ready(APP);
        let home = Namespace::existing(home);
        let change = |nodes: Value, replicas: u8| match via {
            Via::IstioGatewayApi => home.patch(workload, json!({"spec": {"replicas": replicas}})),
            _ => home.patch(workload, json!({"spec": {"template": {"spec": {"nodeSelector": nodes}}}})),
        };
        change(json!({"no": "such-node"}), 0);
        await_cause(&namespace, cause);
        change(Value::Null, 1);
        namespace.await_ready(APP);
        home.kubectl(&["rollout", "status", workload, "--timeout=100s"]);
        via.entrance(name).await_app(&host, name);
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_tls_secret_must_hold_a_valid_certificate_for_the_host() {
    let own_secret = json!({"gateway": Via::Traefik.spec(), "tls": {"issuer": null, "secretName": "own"}});
    let (namespace, host) = published("own-tls", own_secret);
    await_cause(&namespace, "Secret own-tls/own does not exist");
    let mut empty = tls_secret("own", "unused.test", 2099);
    empty["stringData"]["tls.crt"] = json!("");
    for (secret, cause) in [
        (empty, "Secret own-tls/own holds no certificate"),
        (tls_secret("own", "*.own-tls.example.com", 2021), "holds a certificate that expired at 2021-01-01"),
        (tls_secret("own", "*.example.com", 2099), "for *.example.com, not for *.own-tls.example.com"),
    ] {
        namespace.apply(&secret);
        await_cause(&namespace, cause);
    }

    // A certificate that lists its hosts one by one serves those, and no others.
    namespace.apply(&tls_secret("own", "other.own-tls.example.com", 2099));
    namespace.await_ready("environment/own-tls");
    namespace.await_waiting(APP, "is for other.own-tls.example.com, not for app.own-tls.example.com");
    let right = tls_secret("own", &host, 2099);
    namespace.apply(&right);
    namespace.await_ready(APP);
    let mut entrance = Via::Traefik.entrance("own-tls");
    entrance.ca = save_ca("own-tls", text(&right["stringData"]["tls.crt"]));
    entrance.await_app(&host, "own-tls");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn an_existing_gateway_must_listen_for_the_domain_and_take_the_route() {
    // An Environment that makes its own Gateway has the operator switch Traefik's Gateway API on.
    let ports = json!({"className": "traefik", "ports": {"http": 8000, "https": 9443}});
    let (namespace, host) = published("edge", json!({"gateway": ports}));
    await_cause(&namespace, "its listener https says: Cannot find entryPoint for Gateway");

    let shared = Namespace::create("edge-shared");
    let existing = json!({"className": null, "ports": null, "api": "GatewayAPI", "existing": "edge-shared/edge"});
    namespace.patch("environment/edge", json!({"spec": {"gateway": existing}}));
    await_cause(&namespace, "Gateway edge-shared/edge does not exist");
    let secret = tls_secret("edge", "*.edge.example.com", 2099);
    shared.apply(&secret);
    let listen = |name: &str, hostname: &str, from: &str| {
        let listener = json!({
            "name": name, "port": 8443, "protocol": "HTTPS", "hostname": hostname,
            "tls": {"certificateRefs": [{"name": "edge"}]}, "allowedRoutes": {"namespaces": {"from": from}},
        });
        shared.apply(&gateway(
            "gateway.networking.k8s.io/v1",
            json!({"gatewayClassName": "traefik", "listeners": [listener]}),
        ));
    };
    listen("websecure", "*.edge.example.com", "All");
    await_cause(&namespace, "has no listener https, only websecure");
    listen("https", "*.elsewhere.example.com", "All");
    await_cause(&namespace, "takes only *.elsewhere.example.com on its listener https");
    listen("https", "*.edge.example.com", "Same");
    namespace.await_ready("environment/edge");
    namespace.await_waiting(APP, "HTTPRoute edge/app-route is not ready: NotAllowedByListeners");
    listen("https", "*.edge.example.com", "All");
    namespace.await_ready(APP);
    let mut entrance = Via::Traefik.entrance("edge");
    entrance.ca = save_ca("edge", text(&secret["stringData"]["tls.crt"]));
    entrance.await_app(&host, "edge");

    // Istio reads the Secret in the namespace of the pods that the Gateway selects.
    let serve = |hosts: &str| {
        let port = json!({"name": "https", "number": 443, "protocol": "HTTPS"});
        let server = json!({"hosts": [hosts], "port": port, "tls": {"mode": "SIMPLE", "credentialName": "edge"}});
        shared.apply(&gateway(
            "networking.istio.io/v1",
            json!({"selector": {"istio": "homelab-istio-gateway"}, "servers": [server]}),
        ));
    };
    serve("*.elsewhere.example.com");
    namespace.patch("environment/edge", json!({"spec": {"gateway": {"api": "Istio"}}}));
    await_cause(&namespace, "has no HTTPS server for *.edge.example.com");
    serve("./*.edge.example.com");
    await_cause(&namespace, "Secret homelab/edge does not exist");
    Namespace::existing("homelab").apply(&secret);
    namespace.await_waiting(APP, "has no server that takes app.edge.example.com from the namespace edge");
    serve("*.edge.example.com");
    namespace.await_ready(APP);
    if has_istio() {
        Entrance::of("homelab", "homelab-istio-gateway", entrance.ca).await_app(&host, "edge");
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn an_https_backend_that_the_gateway_would_not_speak_tls_to_is_reported() {
    let (namespace, neighbour) = (bare_environment("backends", json!({})), Namespace::create("backends-far"));
    let ports = json!([{"name": "one", "port": 8443}, {"name": "two", "port": 9443}]);
    [&namespace, &neighbour].iter().for_each(|namespace| namespace.apply(&service("app", ports.clone())));
    let secure = |name: &str, host: &str, port: u16| {
        let destination = json!({"host": host, "port": {"number": port, "protocol": "https"}});
        namespace.apply(&with(route(name, "backends", name), json!({"destination": destination})));
        format!("httpservice/{name}")
    };
    let await_ignored = |route: &str, cause: &str| {
        becomes(true, || {
            namespace.condition(route, "Stalled", Some("BackendTlsIgnored")).is_ok_and(|it| it.contains(cause))
        })
    };
    let first = secure("first", "app", 8443);
    namespace.await_ready(&first);
    let (second, far) = (secure("second", "app", 9443), secure("far", "app.backends-far.svc", 8443));
    await_ignored(&second, "backends/first-destination-rule starts no TLS to port 9443");
    await_ignored(&far, "move this HttpService to backends-far");
    namespace.delete(&first);
    namespace.await_ready(&second);
    let wildcard = json!({"host": "*.backends.svc.cluster.local", "trafficPolicy": {"tls": {"mode": "DISABLE"}}});
    let rule = json!({"apiVersion": "networking.istio.io/v1", "kind": "DestinationRule", "metadata": {"name": "wide"}, "spec": wildcard});
    Namespace::existing("homelab").apply(&rule);
    await_ignored(&second, "homelab/wide starts no TLS");

    namespace.patch("environment/backends", json!({"spec": {"gateway": Via::Traefik.spec()}}));
    await_ignored(&far, "Traefik can be told whether Service backends-far/app speaks TLS only from");
    namespace.await_ready(&second);

    let spec = json!({"controllerName": "example.com/other"});
    namespace.apply(&json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "GatewayClass", "metadata": {"name": "third"}, "spec": spec}));
    namespace.patch("environment/backends", json!({"spec": {"gateway": {"className": "third"}}}));
    namespace.await_waiting("environment/backends", "the controller of its class has not taken it up");
    await_ignored(&second, "only Istio and Traefik can be told to speak https");
    assert_eq!(namespace.kubectl(&["get", "destinationrules,traefikservices,serverstransports", "--output=name"]), "");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn an_ingress_that_takes_a_host_from_its_route_on_traefik_is_named() {
    let (namespace, host) = published("shadowed", json!({"gateway": Via::Traefik.spec()}));
    namespace.await_ready(APP);
    let other = Namespace::create("shadowing");
    other.kubectl(&["create", "ingress", "old", &format!("--rule={host}/*=old:80")]);
    assert_has(&namespace.await_stalled(APP, "Conflict"), "to Ingress shadowing/old");
    other.delete("ingress/old");
    namespace.await_ready(APP);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_class_that_istios_own_api_would_ignore_is_reported_and_the_routes_go_on() {
    let (namespace, _) = published("stored-api", json!({"gateway": {"api": "Istio", "className": "traefik"}}));
    assert_has(&namespace.await_stalled("environment/stored-api", "InvalidSpec"), "set gateway.api to GatewayAPI");
    namespace.await_ready(APP);
    namespace.patch("environment/stored-api", json!({"spec": {"gateway": {"api": "GatewayAPI"}}}));
    namespace.await_ready("environment/stored-api");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_a_load_balancer_without_an_address_is_not_ready() {
    if !has_istio() {
        return;
    }
    let (namespace, _) = published("unaddressed", json!({}));
    namespace.await_ready(APP);
    let (home, service) = (Namespace::existing("homelab"), "service/homelab-istio-gateway");
    home.annotate(service, "ports-taken", "true");
    await_cause(&namespace, "Traefik may hold ports 80 and 443");
    home.annotate(service, "ports-taken", "false");
    namespace.await_ready(APP);
}

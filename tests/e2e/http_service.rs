use crate::prelude::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_named_ports_are_looked_up_and_only_https_gets_a_rule() {
    let home = bare_environment("routes", json!({"dns": {"target": "203.0.113.7", "ttl": 60}}));
    home.await_ready("environment/routes");
    let app = Namespace::create("routed");
    let port = json!({"number": null, "name": "secure", "protocol": "https"});
    app.apply(&with(route("web", "routes/routes", "web"), json!({"destination": {"port": port}})));
    app.await_waiting("httpservice/web", "Service routed/web does not exist");
    app.apply(&service("web", json!([{"name": "plain", "port": 80}, {"name": "secure", "port": 8443}])));
    within(Duration::from_secs(5), || app.condition("httpservice/web", "Ready", None));

    let (route, rule) = ("virtualservice/web-virtual-service", "destinationrule/web-destination-rule");
    let host = "web.routed.svc.cluster.local";
    assert_eq!(app.field(route, "/spec/http/0/route/0/destination"), json!({"host": host, "port": {"number": 8443}}));
    let annotations = app.field(route, "/metadata/annotations");
    let dns = ["hostname", "target", "ttl"].map(|key| &annotations[format!("external-dns.alpha.kubernetes.io/{key}")]);
    assert_eq!(dns, ["web.routes.example.com", "203.0.113.7", "60"]);
    let tls = json!({"mode": "SIMPLE", "sni": host, "insecureSkipVerify": true});
    let policy = json!({"portLevelSettings": [{"port": {"number": 8443}, "tls": tls}]});
    assert_eq!(app.get(rule)["spec"], json!({"host": host, "exportTo": ["homelab"], "trafficPolicy": policy}));
    assert_comes_back(&app, rule);
    assert_undone(&app, route, "/spec/hosts", json!(["other.example.com"]));

    app.patch("httpservice/web", json!({"spec": {"destination": {"port": {"name": "plain", "protocol": "http"}}}}));
    app.await_gone(rule);
    assert_eq!(app.field(route, "/spec/http/0/route/0/destination/port/number"), 80);

    // None of these may leave the old route carrying traffic.
    app.kubectl(&[
        "create",
        "service",
        "externalname",
        "alias",
        "--external-name=kubernetes.default.svc.cluster.local",
    ]);
    let working = app.get("httpservice/web")["spec"].clone();
    for (change, cause) in [
        (json!({"destination": {"host": "kubernetes.default.svc"}}), "allowedDestinations"),
        (json!({"destination": {"host": "alias"}}), "allowedDestinations"),
        (json!({"environment": "nowhere"}), "does not exist"),
        (json!({"subdomain": "renamed", "destination": {"port": {"name": "none"}}}), "no port named"),
    ] {
        app.patch("httpservice/web", json!({"spec": change}));
        app.await_gone(route);
        becomes(true, || app.field("httpservice/web", "/status/conditions/0/message").to_string().contains(cause));
        app.patch("httpservice/web", json!({"spec": working}));
        app.get(route);
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_the_older_route_keeps_a_host_name() {
    let (older, newer) = (Namespace::create("z-older"), Namespace::create("a-newer"));
    [&older, &newer].iter().for_each(|namespace| namespace.apply(&destination("web")));
    older.apply(&route("web", "contest/contest", "shared"));
    older.apply(&route("oldest", "contest/contest", "authentik"));
    // Creation times have whole seconds.
    std::thread::sleep(Duration::from_millis(1100));
    newer.apply(&route("web", "contest/contest", "shared"));
    let _environment = bare_environment("contest", json!({"authentik": {"enabled": true}}));
    older.await_ready("httpservice/web");
    assert_eq!(
        newer.await_stalled("httpservice/web", "Conflict"),
        "shared.contest.example.com belongs to HttpService z-older/web"
    );
    assert_eq!(newer.try_get("virtualservice/web-virtual-service"), None);
    assert_has(
        &older.await_stalled("httpservice/oldest", "Conflict"),
        "AuthentikServer contest/contest-authentik-server",
    );

    older.delete("httpservice/web");
    within(Duration::from_secs(5), || newer.condition("httpservice/web", "Ready", None));
    // Age does not let an edit take a name that is in use.
    older.patch("httpservice/oldest", json!({"spec": {"subdomain": "shared"}}));
    assert_has(&older.await_stalled("httpservice/oldest", "Conflict"), "a-newer/web");
    newer.await_ready("httpservice/web");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn an_environment_can_switch_to_gateway_api_and_to_an_existing_gateway() {
    let namespace = bare_environment("switch", json!({"allowedNamespaces": ["guest"]}));
    namespace.apply(&destination("web"));
    namespace.apply(&route("web", "switch", "web"));
    namespace.await_ready("httpservice/web");
    let (istio, standard) = ("gateways.networking.istio.io/switch", "gateways.gateway.networking.k8s.io/switch");
    assert_eq!(
        namespace.field(istio, "/spec/servers/1/hosts"),
        json!(["guest/*.switch.example.com", "switch/*.switch.example.com"])
    );

    namespace.patch("environment/switch", json!({"spec": {"gateway": {"api": "GatewayAPI", "className": "traefik"}}}));
    namespace.await_ready("environment/switch");
    namespace.await_gone("virtualservice/web-virtual-service");
    namespace.await_ready("httpservice/web");
    assert_eq!(
        (namespace.try_get(istio), Namespace::existing("homelab").try_get("certificate/switch-tls")),
        (None, None)
    );
    assert_eq!(namespace.field(standard, "/spec/gatewayClassName"), "traefik");
    assert_eq!(
        namespace.field(standard, "/spec/listeners/1/tls/certificateRefs/0/name"),
        namespace.field("certificate/switch-tls", "/spec/secretName")
    );
    assert_eq!(
        namespace.field("httproute/switch-https-redirect", "/spec/rules/0/filters/0/requestRedirect/scheme"),
        "https"
    );
    let spec = namespace.get("httproute/web-route")["spec"].clone();
    let found =
        json!([spec["hostnames"], spec["parentRefs"][0]["sectionName"], spec["rules"][0]["backendRefs"][0]["port"]]);
    assert_eq!(found, json!([["web.switch.example.com"], "https", 8080]));

    namespace.patch(
        "environment/switch",
        json!({"spec": {"tls": null, "gateway": {"api": "Istio", "className": null, "existing": "default/edge"}}}),
    );
    namespace.await_waiting("environment/switch", "Gateway default/edge does not exist");
    let servers =
        json!([{"hosts": ["*.switch.example.com"], "port": {"name": "http", "number": 80, "protocol": "HTTP"}}]);
    let edge = json!({"apiVersion": "networking.istio.io/v1", "kind": "Gateway", "metadata": {"name": "edge"}, "spec": {"servers": servers}});
    Namespace::existing("default").apply(&edge);
    namespace.await_ready("environment/switch");
    becomes(json!(["default/edge"]), || namespace.field("virtualservice/web-virtual-service", "/spec/gateways"));
    for gone in [standard, "certificate/switch-tls", "httproute/switch-https-redirect", "httproute/web-route"] {
        namespace.await_gone(gone);
    }
}

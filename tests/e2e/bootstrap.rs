//! What the operator installs, and the chart's values that steer it.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::prelude::*;

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_the_bootstrap_installs_in_order_and_upgrades_nothing_unasked() {
    platform();
    let (system, home) = (Namespace::existing("kube-system"), Namespace::existing("homelab"));
    system.await_ready("bootstrap/homelab");
    assert_eq!(home.field("namespace/homelab", "/metadata/labels/istio-injection"), "enabled");
    assert_eq!(home.field("helmrepository/authentik", "/spec/url"), "https://charts.goauthentik.io");
    assert_eq!(home.field("helmrepository/istio", "/spec/url"), "https://blob.istio.io/istio-release/charts");
    assert_eq!(home.field("clusterissuer/cluster-issuer", "/spec/acme/email"), "admin@lab.test");
    // The chart's values ask for an Istio version, and none for cert-manager.
    for (name, chart, version, namespace, after) in [
        ("cert-manager", "cert-manager", "v1.21.3", "cert-manager", Value::Null),
        ("istio-base", "base", "1.31.0", "istio-system", Value::Null),
        ("istiod", "istiod", "1.31.0", "istio-system", json!("istio-base")),
        ("istio-gateway", "gateway", "1.31.0", "homelab", json!("istiod")),
    ] {
        let spec = home.get(&format!("helmrelease/{name}"))["spec"].clone();
        let found = json!([
            spec["chart"]["spec"]["chart"],
            spec["chart"]["spec"]["version"],
            spec["targetNamespace"],
            spec["dependsOn"][0]["name"]
        ]);
        assert_eq!(found, json!([chart, version, namespace, after]));
        assert!(home.try_get(&format!("namespace/{namespace}")).is_some());
    }

    assert_undone(&home, "helmrelease/istiod", "/spec/chart/spec/version", json!("1.24.3"));
    assert_undone(&home, "helmrepository/istio", "/spec/url", json!("https://example.com"));
    home.patch("helmrelease/cert-manager", json!({"spec": {"chart": {"spec": {"version": "v1.18.2"}}}}));
    becomes("v1.18.2", || system.field("bootstrap/homelab", "/status/versions/cert-manager"));
    assert_comes_back(&home, "helmrelease/cert-manager");

    let release = home.uid("helmrelease/cert-manager");
    system.delete("bootstrap/homelab");
    system.await_ready("bootstrap/homelab");
    assert_eq!(home.uid("helmrelease/cert-manager"), release);
    assert_eq!(home.field("helmrelease/cert-manager", "/spec/chart/spec/version"), "v1.18.2");
    await_bootstrap();
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_the_cluster_domain_and_the_bootstraps_switches_reach_what_they_should() {
    platform();
    let home = Namespace::existing("homelab");
    home.get("helmrelease/istio-gateway");
    let namespace = bare_environment("suffix", json!({}));
    let paused = pause_operator();
    home.delete("helmrelease/istio-gateway");
    let switches = lab_bootstrap(json!({"gateway": {"enabled": false}}));
    let mut operator = LocalOperator::start(&["--cluster-domain=lab.test", &switches]);
    namespace.apply(&route("web", "suffix", "web"));
    assert_eq!(
        namespace.get("virtualservice/web-virtual-service")["spec"]["http"][0]["route"][0]["destination"]["host"],
        "web.suffix.svc.lab.test"
    );
    becomes("lab.test", || home.field("helmrelease/istiod", "/spec/values/global/proxy/clusterDomain"));
    Namespace::existing("kube-system").await_ready("bootstrap/homelab");
    assert_eq!(home.try_get("helmrelease/istio-gateway"), None);
    operator.stop(Signal::SIGTERM);

    drop(paused);
    becomes("cluster.local", || home.field("helmrelease/istiod", "/spec/values/global/proxy/clusterDomain"));
    home.get("helmrelease/istio-gateway");
    await_bootstrap();
}

/// Waits until every release is installed as it now is, so that the next test meets no restart.
fn await_bootstrap() {
    let home = Namespace::existing("homelab");
    becomes("", || {
        let stale = r#"{{range .items}}{{$it := .}}{{range .status.conditions}}{{if ne .observedGeneration $it.metadata.generation}}x{{end}}{{end}}{{end}}"#;
        home.kubectl(&["get", "helmreleases", "--output=go-template", "--template", stale])
    });
    Namespace::existing("kube-system").await_ready("bootstrap/homelab");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn istio_as_installed_fits_a_small_node_and_needs_no_registry_to_restart() {
    if !has_istio() {
        return;
    }
    let namespace = bare_environment("frugal", json!({"gateway": Via::IstioGatewayApi.spec()}));
    namespace.await_ready("environment/frugal");
    assert_eq!(namespace.kubectl(&["get", "hpa,pdb", "--all-namespaces", "--output=name"]), "");
    let fields =
        "--output=jsonpath={.items[0].spec.containers[0]['image', 'imagePullPolicy', 'resources.requests.memory']}";
    for (home, label, expected) in [
        ("istio-system", "app=istiod", "docker.io/istio/pilot:1.31.0 IfNotPresent 128Mi"),
        ("homelab", "istio=homelab-istio-gateway", "docker.io/istio/proxyv2:1.31.0 IfNotPresent 112Mi"),
        ("frugal", "gateway.networking.k8s.io/gateway-name", "docker.io/istio/proxyv2:1.31.0 IfNotPresent 112Mi"),
    ] {
        assert_eq!(Namespace::existing(home).kubectl(&["get", "pods", "--selector", label, fields]), expected);
    }
    for (home, service) in [("homelab", "service/homelab-istio-gateway"), ("frugal", "service/frugal-istio")] {
        assert_eq!(
            Namespace::existing(home).kubectl(&["get", service, "--output=jsonpath={.spec.ports[*].port}"]),
            "80 443"
        );
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_a_users_own_settings_for_traefik_are_never_overwritten() {
    let _user = bare_environment("own-traefik", json!({"gateway": Via::Traefik.spec()}));
    let (system, config) = (Namespace::existing("kube-system"), "helmchartconfig/traefik");
    let ours = system.get(config)["spec"].clone();
    system.get("gatewayclass/traefik");
    let theirs = json!({"valuesContent": "deployment: {kind: DaemonSet}"});
    system.patch(config, json!({"spec": theirs}));
    assert_has(&system.await_stalled("bootstrap/homelab", "Conflict"), "providers.kubernetesGateway.enabled: true");
    assert_eq!(system.get(config)["spec"], theirs);

    system.delete(config);
    system.await_ready("bootstrap/homelab");
    assert_eq!(system.get(config)["spec"], ours);
    system.kubectl(&["rollout", "status", "daemonset/traefik", "--timeout=100s"]);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_chart_values_reach_the_releases_and_every_class() {
    let (namespace, home) = (bare_environment("eager", json!({})), Namespace::existing("homelab"));
    let set_mode = |mode: &str, more: &str| {
        // A class's mode cannot be changed, so the manual has these two deleted first.
        home.kubectl(&["delete", "storageclass", "homelab", "homelab-scratch"]);
        set_values(&format!("storage.volumeBindingMode={mode},{more}"));
        for class in ["homelab", "homelab-scratch", "eager-retain"] {
            becomes(mode, || home.field(&format!("storageclass/{class}"), "/volumeBindingMode"));
        }
    };
    let (note, repository_url) = ("bootstrap.istio.baseValues.note", "bootstrap.authentikRepository.url");
    set_mode("Immediate", &format!("{note}=$(POD_NAME) $$,{repository_url}=oci://mirror.test/charts"));
    namespace.apply(&claim("early", "eager-retain", "1Gi"));
    becomes("Bound", || namespace.field("pvc/early", "/status/phase"));
    becomes("$(POD_NAME) $$", || home.field("helmrelease/istio-base", "/spec/values/note"));
    becomes("oci", || home.field("helmrepository/authentik", "/spec/type"));

    // The keyring's class is made so only by a new install, since its one claim exists here.
    assert_eq!(home.field("storageclass/homelab-keyring", "/volumeBindingMode"), "WaitForFirstConsumer");
    let mut template = Command::new("helm");
    template.arg("template").arg(repository().join("charts/homelab")).arg("--set=storage.volumeBindingMode=Immediate");
    assert_has(&run(template.arg("--show-only=templates/keyring.yaml")), "volumeBindingMode: Immediate");

    set_mode("WaitForFirstConsumer", &format!("{note}=none,{repository_url}=https://charts.goauthentik.io"));
    becomes("none", || home.field("helmrelease/istio-base", "/spec/values/note"));
    await_bootstrap();
}

//! The whole platform: the original's manifest, and what holds for every kind.

use nix::sys::signal::Signal;

use crate::prelude::*;

const PROMPT: Duration = Duration::from_secs(5);
const APP_KINDS: [&str; 4] = ["postgresdatabase", "authentikclient", "httpservice", "generatesecret"];
const LABEL: &str = "homelab.mortenolsen.pro";

fn manifest_objects() -> Vec<Value> {
    serde_saphyr::from_multiple(&std::fs::read_to_string(repository().join("manifests/environment.yaml")).unwrap())
        .unwrap()
}

/// One story, since each step needs the cluster in the state that the last one left.
#[test]
#[ignore = "needs a cluster: make test"]
fn first_the_originals_manifest_becomes_ready_whatever_arrives_first() {
    let (dev, app) = (Namespace::create("dev"), Namespace::create("photo-album"));

    // The app comes before its environment, and both before any third-party CRD.
    for object in manifest_objects().iter().filter(|object| object["metadata"]["namespace"] == "photo-album") {
        app.apply(object);
    }
    app.apply(&destination("my-app"));
    app.await_ready("generatesecret/my-app");
    app.await_waiting("httpservice/my-app", "Environment dev/dev does not exist");
    app.await_waiting("authentikclient/my-app", "AuthentikServer dev/dev-authentik-server does not exist");
    dev.try_kubectl(&["apply", "--filename=-"], &manifest_objects()[1].to_string()).unwrap();
    database_url(&app, "my-app");
    dev.await_ready("redisserver/dev-redis-server");
    for missing in ["Flux is not installed", "Istio is not installed", "cert-manager is not installed"] {
        dev.await_waiting("environment/dev", missing);
    }
    Namespace::existing("kube-system").await_waiting("bootstrap/homelab", "Flux is not installed");

    std::thread::scope(|scope| {
        scope.spawn(platform);
        let crd = "crd/virtualservices.networking.istio.io";
        becomes(true, || dev.field(crd, "/status/acceptedNames/kind") == "VirtualService");
        let route = ["get", "virtualservice/my-app-virtual-service"];
        within(PROMPT, || app.try_kubectl(&route, ""));
    });
    app.await_waiting("httpservice/my-app", "ClusterIssuer letsencrypt-prod does not exist");
    becomes(Ok("ClusterIssuer letsencrypt-prod does not exist".to_owned()), || {
        dev.condition("environment/dev", "Reconciling", None)
    });
    dev.apply(&json!({"apiVersion": "cert-manager.io/v1", "kind": "ClusterIssuer", "metadata": {"name": "letsencrypt-prod"}, "spec": {"ca": {"secretName": "homelab-ca"}}}));
    Namespace::existing("homelab").kubectl(&["wait", "certificate/dev-tls", "--for=condition=Ready", "--timeout=100s"]);
    within(PROMPT, || dev.condition("environment/dev", "Ready", None));
    app.await_ready("authentikclient/my-app");

    let path = repository().join("manifests/environment.yaml");
    run(std::process::Command::new("kubectl").args(["apply", "--filename"]).arg(path));
    APP_KINDS.iter().for_each(|kind| app.await_ready(&format!("{kind}/my-app")));
    assert_eq!(dev.field("environment/dev", "/status/signOnUrl"), "https://authentik.lab.example.com");
    assert_contract(&dev, &app);
    assert_lineage(&dev);
    assert_quiet_across_a_restart(&dev, &app);
    assert_no_credential_is_told(&dev, &app);
    assert_undone(&dev, "authentikserver/dev-authentik-server", "/spec/subdomain", json!("other"));
    assert_comes_back(&dev, "redisserver/dev-redis-server");
}

fn assert_contract(dev: &Namespace, app: &Namespace) {
    let certificate = Namespace::existing("homelab").get("certificate/dev-tls");
    assert_eq!(
        certificate["spec"],
        json!({
            "secretName": "dev-tls", "dnsNames": ["*.lab.example.com"], "privateKey": {"rotationPolicy": "Always"},
            "issuerRef": {"kind": "ClusterIssuer", "name": "letsencrypt-prod"},
            "secretTemplate": {"labels": certificate["metadata"]["labels"]},
        })
    );
    let gateway = dev.get("gateways.networking.istio.io/dev")["spec"].clone();
    assert_eq!(gateway["selector"], json!({"istio": "homelab-istio-gateway"}));
    assert_eq!(
        (&gateway["servers"][0]["port"]["number"], &gateway["servers"][0]["tls"]),
        (&json!(80), &json!({"httpsRedirect": true}))
    );
    assert_eq!(gateway["servers"][1]["tls"], json!({"mode": "SIMPLE", "credentialName": "dev-tls"}));
    let destination = json!({"host": "my-app.photo-album.svc.cluster.local", "port": {"number": 8080}});
    let mut route = app.get("virtualservice/my-app-virtual-service")["spec"].take();
    let headers = route["http"][0].as_object_mut().unwrap().remove("headers").unwrap();
    assert_has(&headers["request"]["remove"].to_string(), "x-forwarded-host");
    assert_eq!(
        route,
        json!({"hosts": ["photos.lab.example.com"], "gateways": ["dev/dev"], "http": [{"route": [{"destination": destination}]}]})
    );
    assert_eq!(app.try_get("destinationrule/my-app-destination-rule"), None);

    let mut client = app.secret("authentik-client-my-app");
    let provider = platform().authentik("dev/dev-authentik-server").one("providers/oauth2", "client_id", "my-app");
    assert_eq!(
        (&provider["client_secret"], &provider["sub_mode"]),
        (&json!(client.remove("clientSecret")), &json!("user_username"))
    );
    let url = |path: &str| format!("https://authentik.lab.example.com/application/o/{path}");
    let expected = json!({
        "clientId": "my-app", "configurationIssuer": url("my-app/"), "configuration": url("my-app/.well-known/openid-configuration"),
        "endSession": url("my-app/end-session/"), "jwks": url("my-app/jwks/"),
        "authorization": url("authorize/"), "token": url("token/"), "userinfo": url("userinfo/"),
    });
    assert_eq!(json!(client), expected);
    let generated = app.secret("my-app");
    assert_eq!((generated["cookie-key"].len(), generated["pin"].len(), &*generated["admin"]), (32, 6, "root"));
}

fn assert_lineage(dev: &Namespace) {
    let kinds = "homelab,pods,services,secrets,pvc,statefulsets,deployments,networkpolicies,storageclasses,certificates,\
                 helmreleases,virtualservices,gateways.networking.istio.io";
    let selector =
        format!("--selector={LABEL}/environment=dev,{LABEL}/controlled=true,{LABEL}/owner-kind,{LABEL}/owner-name");
    let found = dev.kubectl(&["get", kinds, "--all-namespaces", &selector, "--output=name"]);
    for part in [
        "pod/dev-postgres-cluster-0",
        "pod/dev-redis-server-",
        "persistentvolumeclaim/dev-postgres-cluster-",
        "service/dev-redis-server",
        "secret/my-app-postgres-database",
        "secret/authentik-client-my-app",
        "secret/dev-authentik-server-init",
        "/dev-retain",
        "/dev-tls",
        "helmrelease.helm.toolkit.fluxcd.io/dev-authentik-server",
        "/my-app-virtual-service",
        "/dev-authentik-server-virtual-service",
    ] {
        assert_has(&found, part);
    }
}

fn assert_quiet_across_a_restart(dev: &Namespace, app: &Namespace) {
    let authentik = platform().authentik("dev/dev-authentik-server");
    let state =
        || (authentik.writes(), dev.kubectl(&["get", "pods", "--output=jsonpath={..uid}"]), app.secret("my-app"));
    let before = state();
    assert_eq!(
        writes_across_a_restart(&["/dev", "/photo-album/", "/homelab/", "/kube-system/", "/cluster-issuer"]),
        [""; 0]
    );
    assert_eq!(state(), before);
}

/// The lab's operator logs at its most detailed level.
fn assert_no_credential_is_told(dev: &Namespace, app: &Namespace) {
    let told =
        operator_logs() + &dev.kubectl(&["get", "events,homelab,helmreleases", "--all-namespaces", "--output=json"]);
    assert_has(&told, "applied Secret dev/dev-authentik-server-init");
    let init = dev.secret("dev-authentik-server-init");
    let key_material =
        |namespace, name| Namespace::existing(namespace).secret(name)["tls.key"].lines().nth(2).unwrap().to_owned();
    for credential in [
        &init["AUTHENTIK_BOOTSTRAP_TOKEN"],
        &init["AUTHENTIK_BOOTSTRAP_PASSWORD"],
        &init["AUTHENTIK_SECRET_KEY"],
        &dev.secret("dev-postgres-cluster")["password"],
        &dev.secret("dev-authentik-server-postgres-database")["password"],
        &app.secret("my-app-postgres-database")["password"],
        &app.secret("authentik-client-my-app")["clientSecret"],
        &app.secret("my-app")["cookie-key"],
        &key_material("cert-manager", "homelab-ca"),
        &key_material("homelab", "dev-tls"),
    ] {
        assert!(!told.contains(credential));
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_killing_the_operator_half_way_loses_nothing_and_changes_no_credential() {
    platform();
    let namespace = Namespace::create("crash");
    let secrets = || -> Vec<(Value, Value)> {
        let list: Value = serde_json::from_str(&namespace.kubectl(&["get", "secrets", "--output=json"])).unwrap();
        list["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|secret| (secret["metadata"]["name"].clone(), secret["data"].clone()))
            .collect()
    };
    let mut objects = vec![
        with(environment("crash"), json!({"redis": {"enabled": true, "auth": true}, "authentik": {"enabled": true}})),
        route("app", "crash", "app"),
        destination("app"),
        client("app", "crash-authentik-server"),
    ];
    for number in 0..10 {
        objects.push(database(&format!("app-{number}"), "crash"));
        objects.push(resource("GenerateSecret", &format!("app-{number}"), json!({"fields": [{"name": "key"}]})));
    }

    let (mut seen, paused) = (Vec::new(), pause_operator());
    namespace.apply(&json!({"apiVersion": "v1", "kind": "List", "items": objects}));
    // Each life ends after about three writes, and the last ones fall into the making of the databases.
    for life in 0..16 {
        if life == 12 {
            namespace.await_ready("pod/crash-postgres-cluster-0");
        }
        let mut operator = LocalOperator::start(&["--identity=doomed", &lab_bootstrap(json!({}))]);
        let writes = |log: String| {
            log.lines()
                .filter(|line| line.contains("crash") && (line.contains(" applied ") || line.contains(" changing ")))
                .count()
        };
        // A life that finds less to do than that ends when it has had time to look.
        let born = std::time::Instant::now();
        becomes(true, || writes(operator.log()) >= 3 || born.elapsed() > Duration::from_secs(3));
        operator.stop(Signal::SIGKILL);
        seen.extend(secrets());
    }
    Namespace::existing("kube-system").delete("lease/homelab-operator");
    drop(paused);

    namespace.kubectl(&["wait", "homelab", "--all", "--for=condition=Ready", "--timeout=100s"]);
    let last = secrets();
    assert!(seen.len() > 10 && seen.iter().all(|secret| last.contains(secret)));
    (0..10).for_each(|number| drop(database_url(&namespace, &format!("app-{number}"))));

    // The worst moment for a client: Authentik has made its provider, and the operator never hears of it.
    let authentik = platform().authentik("crash/crash-authentik-server");
    authentik.set_fault(Fault::StallAfterProvider);
    namespace.apply(&client("late", "crash-authentik-server"));
    becomes(true, || !authentik.one("providers/oauth2", "name", "late").is_null());
    let secret = namespace.secret("authentik-client-late");
    restart_operator();
    authentik.set_fault(Fault::None);
    namespace.await_ready("authentikclient/late");
    assert_eq!(namespace.secret("authentik-client-late"), secret);
    assert_eq!(authentik.one("providers/oauth2", "name", "late")["client_secret"], secret["clientSecret"]);
}

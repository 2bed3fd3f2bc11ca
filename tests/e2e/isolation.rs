//! What one app's author cannot do to the others, and what a keyring that lost entries cannot do to any.

use std::{fs, process::Command};

use crate::prelude::*;

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)})
}

fn generated(name: &str, fields: usize, length: usize) -> Value {
    let fields: Vec<_> = (0..fields).map(|number| json!({"name": format!("k{number}"), "length": length})).collect();
    resource("GenerateSecret", name, json!({"fields": fields}))
}

/// It is alone because a migration works on the whole cluster.
#[test]
#[ignore = "needs a cluster: make test"]
fn alone_a_migration_gives_an_author_only_the_application_whose_secret_they_have() {
    let (home, authentik) = sign_on("heirs", json!({}));
    home.apply(&client("marked", "sso"));
    home.await_ready("authentikclient/marked");
    for name in ["by-hand", "inherited"] {
        let provider = json!({"name": name, "client_id": name, "client_secret": format!("secret of {name}")});
        let provider = authentik.add("providers/oauth2", provider);
        authentik.add("core/applications", json!({"slug": name, "name": name, "provider": provider["pk"]}));
    }
    COMMON.admin("postgres", "CREATE ROLE claimant_admin");
    let author = Namespace::create("claimant");
    let applications = ["marked", "by-hand", "inherited"].into_iter().flat_map(|name| {
        [
            secret(&format!("authentik-client-{name}"), json!({"clientSecret": "secret of inherited"})),
            client(name, "heirs/sso"),
        ]
    });
    author.apply(&list(
        applications.chain([secret("admin-postgres-database", json!({})), database("admin", "common/common")]),
    ));
    run(Command::new(program("homelab-operator")).arg("migrate"));

    author.await_ready("authentikclient/inherited");
    for (object, refusal) in [
        ("authentikclient/marked", "belongs to AuthentikClient heirs/marked"),
        ("authentikclient/by-hand", "application by-hand exists"),
        ("postgresdatabase/admin", "role claimant_admin exists"),
    ] {
        becomes(true, || author.condition(object, "Stalled", Some("Conflict")).is_ok_and(|why| why.contains(refusal)));
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn every_external_name_on_the_way_to_a_destination_must_be_allowed() {
    let _home = bare_environment("hops", json!({}));
    let app = Namespace::create("hopper");
    let point = |name: &str, to: &str| {
        let spec = json!({"type": "ExternalName", "externalName": to});
        app.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}));
    };
    point("web", "second.hopper.svc.cluster.local");
    point("second", "own.hopper.svc.cluster.local");
    app.apply(&list([destination("own"), route("web", "hops/hops", "web")]));
    app.await_ready("httpservice/web");
    for (to, reason, why) in [
        ("other.hops.svc.cluster.local", "NotAllowed", "other.hops.svc.cluster.local is outside"),
        ("web.hopper.svc.cluster.local.", "InvalidSpec", "in a circle"),
        ("own", "NotAllowed", "own is outside"),
    ] {
        point("second", to);
        assert_has(&app.await_stalled("httpservice/web", reason), why);
        assert_eq!(app.try_get("virtualservice/web-virtual-service"), None);
    }
}

#[test]
#[ignore = "needs a cluster: make test"]
fn a_namespace_with_a_silent_server_and_a_full_share_of_the_keyring_holds_up_no_other() {
    LazyLock::force(&COMMON);
    let (greedy, modest) = (Namespace::create("greedy"), Namespace::create("modest"));
    // The kernel accepts connections for a server that is stopped.
    let mut pod = idle_pod("silent", "redis:7.4.7", None);
    let script = "trap exit TERM; redis-server --dir /tmp & until redis-cli ping; do sleep 0.1; done; kill -STOP $!; \
                  touch /tmp/stopped; sleep 86400 & wait";
    pod["spec"]["containers"][0]["command"] = json!(["sh", "-c", script]);
    start(&greedy, &pod);
    eventually(|| greedy.exec("silent", &["ls", "/tmp/stopped"]));
    let host = greedy.field("pod/silent", "/status/podIP");
    greedy.apply(&secret(
        "admin",
        json!({"host": host, "port": "6379", "username": "a", "password": "b", "sslmode": "disable"}),
    ));
    greedy.annotate("secret/admin", "allowed-namespaces", "greedy");
    let hanging = |number| resource("PostgresDatabase", &format!("db{number}"), json!({"adminSecret": "admin"}));
    greedy.apply(&list((0..48).map(hanging)));
    modest.apply(&database("app", "common/common"));
    // In the order of their arrival, those would take a minute.
    within(Duration::from_secs(30), || modest.condition("postgresdatabase/app", "Ready", None));
    greedy.await_waiting("postgresdatabase/db0", "did not answer within 10 s");
    greedy.kubectl(&["delete", "postgresdatabases", "--all", "--wait=false"]);

    // How many of them fit depends on whether an earlier test has had the keyring encrypted.
    let large = |number| generated(&format!("large{number}"), 64, 4096);
    let fits = |number: &usize| {
        let object = format!("generatesecret/large{number}");
        greedy.apply(&large(*number));
        let stalled = |_| greedy.condition(&object, "Stalled", Some("KeyringFull")).map(|_| false);
        eventually(|| greedy.condition(&object, "Ready", None).map(|_| true).or_else(stalled))
    };
    let stored = (0..20).take_while(fits).count();
    assert!((8..12).contains(&stored), "{stored} Secrets of 256 KiB fit");
    let first = greedy.secret("large0");
    greedy.kubectl(&["delete", "generate-secrets", "--all"]);
    greedy.await_gone("secret/large0");
    greedy.apply(&list([large(0), large(99)]));
    assert_has(&greedy.await_stalled("generatesecret/large99", "KeyringFull"), "kubectl homelab keyring forget");
    assert!(greedy.secret("large0") == first && greedy.try_get("secret/large99").is_none());
    modest.apply(&generated("keys", 1, 32));
    modest.await_ready("generatesecret/keys");

    let entries: Vec<_> = (1..stored).map(|number| format!("GenerateSecret/greedy/large{number}")).collect();
    keyring(&["forget"].into_iter().chain(entries.iter().map(String::as_str)).collect::<Vec<_>>(), "").unwrap();
    greedy.await_ready("generatesecret/large99");
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_an_older_copy_of_the_keyring_hands_out_nothing_until_a_person_says_so() {
    let (home, namespace) = (Namespace::existing("homelab"), Namespace::create("rolled-back"));
    namespace.apply(&generated("first", 1, 32));
    namespace.await_ready("generatesecret/first");
    let node = home.field("pod/homelab-keyring-0", "/spec/nodeName");
    let state = pool_path(text(&node), "homelab/data-homelab-keyring-0/state");
    let older = fs::read(&state).unwrap();
    namespace.apply(&generated("second", 1, 32));
    let second = namespace.secret("second");
    home.kubectl(&["scale", "statefulset/homelab-keyring", "--replicas=0"]);
    home.await_gone("pod/homelab-keyring-0");
    fs::write(&state, older).unwrap();
    home.kubectl(&["scale", "statefulset/homelab-keyring", "--replicas=1"]);

    namespace.delete("secret/second");
    namespace.apply(&generated("third", 1, 32));
    let refusals =
        ["second", "third"].map(|name| namespace.await_stalled(&format!("generatesecret/{name}"), "KeyringReplaced"));
    assert_eq!((namespace.try_get("secret/second"), namespace.try_get("secret/third")), (None, None));
    namespace.await_ready("generatesecret/first");
    let problems = || {
        let status = Command::new(program("kubectl-homelab")).args(["status", "--output=json"]).output().unwrap();
        serde_json::from_slice::<Value>(&status.stdout).unwrap()["problems"].to_string()
    };
    let cure = refusals[0].rsplit_once("kubectl ").unwrap().1;
    for part in ["The keyring came back as an older or incomplete copy", "--overwrite", cure] {
        assert_has(&problems(), part);
    }
    home.kubectl(&cure.split(' ').collect::<Vec<_>>());
    assert!(!problems().contains("came back"));
    namespace.await_ready("generatesecret/third");
    assert_eq!(namespace.secret("second"), second);
}

use std::fs;

use crate::prelude::*;

fn keys(name: &str) -> Value {
    resource("GenerateSecret", name, json!({"fields": [{"name": "a"}, {"name": "b"}]}))
}

/// Returns the Secret that the object gets when it is made anew.
fn remake(namespace: &Namespace, name: &str, meanwhile: impl FnOnce()) -> Value {
    namespace.delete(&format!("generatesecret/{name}"));
    namespace.await_gone(&format!("secret/{name}"));
    meanwhile();
    namespace.apply(&keys(name));
    json!(namespace.secret(name))
}

fn stored() -> String {
    let node = Namespace::existing("homelab").field("pod/homelab-keyring-0", "/spec/nodeName");
    let files = fs::read_dir(pool_path(text(&node), "homelab/data-homelab-keyring-0/entries")).unwrap();
    files.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok()).map(|entry| entry + "\n").collect()
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_edits_and_rotations_are_remembered_until_they_are_forgotten() {
    let namespace = Namespace::create("remembered");
    namespace.apply(&keys("keys"));
    let first = namespace.secret("keys");
    namespace.patch("secret/keys", json!({"stringData": {"a": "edited"}}));
    namespace.annotate("generatesecret/keys", "rotate", "b");
    becomes(true, || namespace.secret("keys")["b"] != first["b"]);
    let current = json!(namespace.secret("keys"));
    assert_eq!(current["a"], "edited");
    assert_eq!(remake(&namespace, "keys", || ()), current);

    let (listed, all) = (keyring(&["list"], "").unwrap(), keyring(&["export"], "").unwrap());
    assert!(listed.contains("GenerateSecret/remembered/keys") && !listed.contains("edited"), "{listed}");
    let fresh =
        remake(&namespace, "keys", || drop(keyring(&["forget", "GenerateSecret/remembered/keys"], "").unwrap()));
    assert!(fresh["a"] != current["a"] && fresh["b"] != current["b"]);

    // Other tests' entries must stay as they are.
    let entry = all.lines().find(|line| line.contains("/remembered/")).unwrap();
    assert_has(&keyring(&["import", "--overwrite"], entry).unwrap_err(), "not a whole export");
    let export = format!("{entry}\n{}", json!({"entries": 1}));
    assert_has(&keyring(&["import"], &export).unwrap(), "differs, and was kept");
    keyring(&["import", "--overwrite"], &export).unwrap();
    becomes(current, || json!(namespace.secret("keys")));
    // Sooner than a resync.
    let still_overrides = || keyring(&["export"], "").unwrap().contains("overrides");
    within(Duration::from_secs(7), || if still_overrides() { Err("edits would be undone") } else { Ok(()) });
}

#[test]
#[ignore = "needs a cluster: make test"]
fn alone_while_it_is_away_only_generation_waits_and_with_a_key_it_is_unreadable() {
    let (home, namespace) = (Namespace::existing("homelab"), bare_environment("keyless", json!({})));
    namespace.apply(&keys("old"));
    let old = json!(namespace.secret("old"));
    namespace.await_ready("environment/keyless");
    home.kubectl(&["scale", "statefulset/homelab-keyring", "--replicas=0"]);
    home.await_gone("pod/homelab-keyring-0");
    namespace.apply(&keys("new"));
    namespace.await_waiting("generatesecret/new", "the keyring is not available");
    assert_eq!(namespace.try_get("secret/new"), None);
    namespace.apply(&destination("web"));
    namespace.apply(&route("web", "keyless", "web"));
    namespace.await_ready("httpservice/web");
    namespace
        .apply(&with(keys("old"), json!({"fields": [{"name": "a"}, {"name": "b"}, {"name": "c", "value": "fixed"}]})));
    becomes(true, || namespace.secret("old").contains_key("c"));
    home.kubectl(&["scale", "statefulset/homelab-keyring", "--replicas=1"]);
    namespace.await_ready("generatesecret/new");

    set_keys(&KEYS[1..]);
    set_values(USE_KEYS);
    let entry = || stored().lines().find(|entry| entry.contains("/keyless/old")).map(String::from).unwrap_or_default();
    becomes(true, || entry().contains("\"sealed\""));
    assert!(!keyring(&["export"], "").unwrap().contains("\"plain\""));

    namespace.delete("generatesecret/old");
    namespace.await_gone("secret/old");
    set_keys(&KEYS[..1]);
    restart_operator();
    namespace.apply(&keys("old"));
    namespace.await_waiting("generatesecret/old", "encrypted with another key");
    namespace.await_event("new", "kubectl homelab keyring forget GenerateSecret/keyless/new");
    namespace.await_ready("generatesecret/new");
    set_keys(&KEYS);
    assert_eq!(namespace.secret("old")["a"], old["a"]);

    set_values("keyring.enabled=false");
    namespace.apply(&keys("unkept"));
    let unkept = json!(namespace.secret("unkept"));
    assert_has(&keyring(&["list"], "").unwrap_err(), "no keyring is set");
    set_values("keyring.enabled=true");
    becomes(true, || keyring(&["list"], "").is_ok_and(|names| names.contains("keyless/unkept")));
    assert_eq!(remake(&namespace, "unkept", || ()), unkept);
    assert_eq!(remake(&namespace, "old", || ())["a"], old["a"]);
}

#[test]
#[ignore = "needs a cluster: make test"]
fn without_its_entries_postgres_recovers_and_authentik_says_what_it_needs() {
    let (namespace, _) = sign_on("amnesia", json!({}));
    let url = database_with_row(&namespace, &database("app", "common/common"));
    psql(&database_url(&namespace, "sso"), "CREATE TABLE authentik_core_user ()").unwrap();
    let server = resource("AuthentikServer", "sso", namespace.get("authentikserver/sso")["spec"].clone());
    let token = namespace.secret("sso-init")["AUTHENTIK_BOOTSTRAP_TOKEN"].clone();
    namespace.kubectl(&["delete", "authentikserver/sso", "postgresdatabase/app", "--cascade=foreground"]);
    namespace.await_gone("helmrelease/sso");
    namespace.await_gone("secret/sso-env");
    namespace.delete("secret/sso-init");
    keyring(&["forget", "AuthentikServer/amnesia/sso", "PostgresDatabase/amnesia/app"], "").unwrap();

    namespace.apply(&database("app", "common/common"));
    let new_url = database_url(&namespace, "app");
    assert_ne!(new_url, url);
    await_row(&new_url);
    namespace.apply(&server);
    assert_has(&namespace.await_stalled("authentikserver/sso", "KeysLost"), "set version to the one that last ran");
    assert_eq!(namespace.try_get("helmrelease/sso"), None);
    namespace.apply(&with(server, json!({"version": "2026.8.4"})));
    namespace.await_waiting("authentikserver/sso", "write a new API token");
    namespace.patch("secret/sso-init", json!({"stringData": {"AUTHENTIK_BOOTSTRAP_TOKEN": token}}));
    namespace.await_ready("authentikserver/sso");
}

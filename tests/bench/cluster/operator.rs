//! The operator's latency, throughput and memory. The real Traefik and cert-manager share the machine with it.

use std::{
    ops::Range,
    sync::atomic::{AtomicBool, Ordering},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use homelab_tests::{
    lab::{Namespace, resource},
    operator::{operator_writes, restart_operator},
    stand_in::Platform,
};
use serde_json::{Value, json};

use crate::{api::Space, app_service, footprint, median, report};

const KINDS: [&str; 3] = ["GenerateSecret", "HttpService", "PostgresDatabase"];
/// Longer than the chart's `resyncSeconds`.
const REST: Duration = Duration::from_secs(70);

fn app_object(kind: &str, name: &str) -> Value {
    let spec = match kind {
        "GenerateSecret" => json!({"fields": [{"name": "key"}]}),
        "HttpService" => {
            json!({"environment": "bench/bench", "subdomain": name, "destination": {"host": "app", "port": {"number": 80}}})
        }
        _ => json!({"cluster": "bench/bench"}),
    };
    resource(kind, name, spec)
}

/// A third of each kind.
fn app_objects(numbers: Range<usize>) -> Vec<Value> {
    numbers.map(|number| app_object(KINDS[number % 3], &format!("app-{number}"))).collect()
}

fn memory() -> f64 {
    footprint::processes().iter().find(|process| process.role == "homelab-operator").unwrap().resident
}

/// The most connections that the operator had at any look, four times a second, until `done`.
fn most_connections(done: &AtomicBool) -> f64 {
    let count = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'homelab-operator' \\watch i=0.25 c=20";
    let psql = ["exec", "--stdin", "bench-postgres-cluster-0", "--", "psql", "-qAtU", "postgres"];
    let mut most = 0.0;
    while !done.load(Ordering::Relaxed) {
        let counts = Namespace::existing("bench").try_kubectl(&psql, count).unwrap();
        most = counts.lines().filter_map(|line| line.parse().ok()).fold(most, f64::max);
    }
    most
}

/// The floor: over connections that stay open, and with no role, Secret or status.
fn create_databases() -> Duration {
    let script = "for lane in $(seq 9); do seq 37 | sed \"s/.*/CREATE DATABASE floor_${lane}_& TEMPLATE template0;/\" | \
                  psql -qU postgres & done; wait; psql -AtlU postgres | grep -c ^floor_";
    let start = Instant::now();
    assert_eq!(Namespace::existing("bench").exec("bench-postgres-cluster-0", &["sh", "-c", script]).unwrap(), "333");
    start.elapsed()
}

pub async fn run() {
    let _platform = Platform::start();
    let space = Space::create("bench").await;
    let spec = json!({"domain": "bench.test", "tls": {"issuer": "homelab-ca"}, "gateway": {"className": "traefik"}, "authentik": {"enabled": false}});
    space.make(&[app_service()]).await;
    space.time(&[resource("Environment", "bench", spec)]).await;
    sleep(Duration::from_secs(5));
    let idle = memory();
    report("Memory, idle with one Environment", idle, "MiB", 20.0);

    let secret = |number| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("s{number}")}, "stringData": {"key": "x".repeat(1000)}});
    Space::create("unrelated").await.make(&(0..10_000).map(secret).collect::<Vec<_>>()).await;
    for kind in KINDS {
        let mut times = Vec::new();
        for number in 0..21 {
            times.push(space.time(&[app_object(kind, &format!("single-{number}"))]).await);
            sleep(Duration::from_millis(200));
        }
        report(&format!("Apply to Ready, {kind}"), median(times) * 1000.0, "ms", 300.0);
    }

    let before_any = memory();
    let (few, with_few) = (space.time(&app_objects(0..100)).await.as_secs_f64(), memory());
    sleep(Duration::from_secs(5));
    static DONE: AtomicBool = AtomicBool::new(false);
    let connections = thread::spawn(|| most_connections(&DONE));
    let many = space.time(&app_objects(100..1100)).await.as_secs_f64();
    DONE.store(true, Ordering::Relaxed);
    report("1,000 objects, from the first apply until all are Ready", many, "s", 30.0);
    report(&format!("  against 100 objects, {few:.1} s"), many / few, "x", 10.0);
    report("  most Postgres connections", connections.join().unwrap(), "", 25.0);

    sleep(Duration::from_secs(10));
    let before = operator_writes().len();
    sleep(REST);
    report("Writes during a resync of all, besides the Lease", (operator_writes().len() - before) as f64, "", 0.0);
    let with_many = memory();
    report("Memory with those, among 10,000 unrelated Secrets", with_many, "MiB", 50.0);
    report(
        &format!("  growth, against {:.1} MiB for 100 objects", with_few - before_any),
        (with_many - with_few) / (with_few - before_any),
        "x",
        10.0,
    );
    restart_operator();
    sleep(Duration::from_secs(30));
    report("  after a restart, which lists them all", memory(), "MiB", 50.0);

    each_kind_alone().await;
    // This comes last, because the disk is still busy with its writes when it returns.
    let bare = create_databases().as_secs_f64();
    println!("Postgres alone, for 333 CREATE DATABASE: {bare:.1} s");
}

/// These objects get a namespace of their own, because the first has used most of its share of the keyring.
async fn each_kind_alone() {
    let space = Space::create("bench-more").await;
    space.make(&[app_service()]).await;
    for kind in KINDS {
        let objects: Vec<_> = (0..333).map(|number| app_object(kind, &format!("more-{number}"))).collect();
        println!("333 more, each a {kind}: {:.1} s", space.time(&objects).await.as_secs_f64());
    }
}

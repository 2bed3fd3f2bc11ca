use std::collections::BTreeMap;

use homelab_api::driver::{NodeUsage, PoolUsage, USAGE_PATH};

use crate::prelude::*;

/// By name and labels.
fn scrape(driver: &Driver) -> BTreeMap<String, f64> {
    let reply = driver.get("/metrics");
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    assert_has(head, "application/openmetrics-text");
    assert!(body.ends_with("# EOF\n"), "{body}");
    let samples = body.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
}

fn watched() -> Driver {
    let mut driver = Driver::prepare();
    driver.serve_http();
    driver.start();
    driver
}

#[tokio::test]
async fn calls_are_counted_by_method_and_code() {
    let driver = watched();
    for name in ["a/b", "a/c"] {
        driver.create(claim(name, name)).await.unwrap();
    }
    driver.create(claim("r", "a/..")).await.unwrap_err();
    let samples = scrape(&driver);
    assert_eq!(samples[r#"homelab_csi_calls_total{method="CreateVolume",code="OK"}"#], 2.0);
    assert_eq!(samples[r#"homelab_csi_calls_total{method="CreateVolume",code="InvalidArgument"}"#], 1.0);
    assert_eq!(samples[r#"homelab_csi_call_duration_seconds_count{method="CreateVolume"}"#], 3.0);
    assert!(samples[r#"homelab_csi_call_duration_seconds_sum{method="CreateVolume"}"#] > 0.0);
}

#[tokio::test]
async fn gauges_follow_volumes_the_trash_and_the_pool() {
    let driver = watched();
    let (pool, volume) = (driver.pool.display(), driver.create(claim("r", "a/b\"c")).await.unwrap());
    fs::write(data(&volume).join("file"), vec![1; 3 << 20]).unwrap();
    let labels = format!(r#"{{claim_namespace="a",claim="b\"c",pool="{pool}",path="{pool}/a/b\"c"}}"#);
    let of_pool = |name: &str| scrape(&driver).get(&format!(r#"homelab_csi_{name}{{pool="{pool}"}}"#)).copied();
    let mebibytes = |bytes: f64| bytes as i64 / MIB;
    let samples = scrape(&driver);
    assert_eq!(mebibytes(samples[&format!("homelab_csi_volume_used_bytes{labels}")]), 3);
    assert_eq!(mebibytes(samples[&format!("homelab_csi_volume_capacity_bytes{labels}")]), 1024);
    assert_eq!(["pool_up", "trash_volumes", "trash_bytes"].map(of_pool), [1.0, 0.0, 0.0].map(Some));
    assert!(of_pool("pool_size_bytes") > of_pool("pool_available_bytes"));

    driver.delete(&volume).await.unwrap();
    assert!(!scrape(&driver).keys().any(|series| series.starts_with("homelab_csi_volume")));
    assert_eq!((of_pool("trash_volumes"), of_pool("trash_bytes").map(mebibytes)), (Some(1.0), Some(3)));

    fs::rename(&driver.pool, driver.path("away")).unwrap();
    assert_eq!(["pool_up", "pool_size_bytes"].map(of_pool), [Some(0.0), None]);
}

#[tokio::test]
async fn volumes_that_are_too_many_or_too_large_for_one_scrape_are_all_counted_in_time() {
    let driver = watched();
    let seed = driver.pool.join("seed");
    for number in 0..40 {
        let volume = driver.create(claim(&format!("r{number}"), &format!("a/v{number}"))).await.unwrap();
        fs::write(&seed, vec![1; 1 << 20]).unwrap();
        (0..1990 + number).for_each(|link| fs::hard_link(&seed, data(&volume).join(link.to_string())).unwrap());
        fs::remove_file(&seed).unwrap();
    }
    let is_counted = |(series, bytes): &(String, f64)| series.contains("volume_used") && *bytes as i64 / MIB == 1;
    becomes(40, || scrape(&driver).into_iter().filter(is_counted).count());
}

#[tokio::test]
async fn the_same_figures_are_served_as_json() {
    let driver = watched();
    let usage = || {
        let reply = driver.get(USAGE_PATH);
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert_has(head, "application/json");
        let mut usage: NodeUsage = serde_json::from_str(body).unwrap();
        assert_eq!((&*usage.version, usage.pools.len()), (env!("CARGO_PKG_VERSION"), 1));
        usage.pools.remove(0)
    };
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    fs::write(data(&volume).join("file"), vec![1; 3 << 20]).unwrap();
    driver.delete(&with_note(&driver, claim("deleted", "a/deleted")).await).await.unwrap();
    let pool = usage();
    assert!(pool.up && pool.size > pool.available && pool.trash_bytes > Some(0), "{pool:?}");
    assert_eq!((pool.trash_volumes, pool.volumes.len()), (Some(1), 1));
    let listed = &pool.volumes[0];
    assert_eq!((listed.claim.as_deref(), &listed.path), (Some("a/b"), &data(&volume)));
    assert_eq!((listed.capacity, listed.used.map(|bytes| bytes >> 20)), (1 << 30, Some(3)));

    fs::rename(&driver.pool, driver.path("away")).unwrap();
    assert_eq!(usage(), PoolUsage { path: driver.pool.clone(), ..PoolUsage::default() });
}

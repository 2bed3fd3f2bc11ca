//! Nodes that differ from the usual one.

use std::net::TcpStream;

use nix::sched::{CloneFlags, unshare};

use crate::prelude::*;

#[tokio::test]
async fn a_class_without_a_location_never_gets_another_pool_than_the_clusters_first() {
    let mut driver = Driver::prepare();
    driver.extra_args.push("--default-location=/elsewhere".into());
    driver.start();
    assert_has(driver.create(claim("r", "a/b")).await.unwrap_err().message(), "/elsewhere");
    assert_eq!(entries(&driver.pool), [".homelab"]);
    assert_eq!(data(&driver.create(claim("r", "a/b").at(&driver.pool)).await.unwrap()), driver.pool.join("a/b"));
}

#[test]
#[ignore = "needs root: make test"]
fn the_doctor_says_which_pools_are_on_the_root_disk() {
    let (driver, _disk) = Driver::on_disk();
    let report =
        |pool: &Path| run(driver.cli("doctor --pool").arg(pool).env("HOMELAB_ROOT_DISK", driver.path("state")));
    assert!(!report(&driver.pool).contains("root disk"));
    assert_has(&report(&driver.path("")), "storage.poolNodes");
}

#[test]
#[ignore = "needs root: make test"]
fn probes_are_answered_over_ipv6_and_ipv4() {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    run(Command::new("ip").args(["link", "set", "lo", "up"]));
    let mut driver = Driver::prepare();
    driver.extra_args.push("--health-address=[::]:9808".into());
    driver.start();
    for address in ["[::1]:9808", "127.0.0.1:9808"] {
        eventually(|| TcpStream::connect(address));
    }
}

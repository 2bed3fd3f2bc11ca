use crate::prelude::*;

pub fn doctor(pool: &Path) -> String {
    run(Command::new(program("homelab-csi")).args(["doctor", "--pool"]).arg(pool))
}

#[test]
#[ignore = "needs root: make test"]
fn the_doctor_says_what_a_pool_can_do_and_what_would_give_it_more() {
    for (format, findings) in [
        (
            Format::Ext4,
            &["none for directories", "NOT atomic", "in full", "tune2fs -O project,quota", "direct I/O"][..],
        ),
        (Format::Xfs, &["with reflinks", "prjquota", "atomic snapshots by reflink"]),
    ] {
        let (driver, _disk) = Driver::on(format, 512, &[]);
        let (before, report) = (entries(&driver.pool), doctor(&driver.pool));
        findings.iter().for_each(|finding| assert_has(&report, finding));
        assert_eq!(entries(&driver.pool), before);
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn quotas_are_the_users_to_switch_on() {
    let (driver, _disk) = Driver::on(Format::Btrfs, 512, &[]);
    run(Command::new("btrfs").args(["quota", "disable"]).arg(&driver.pool));
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    assert_eq!(volume.volume_context["sizeEnforced"], "false");
    driver.snapshot_with("s", &volume, "required").await.unwrap();

    let report = doctor(&driver.pool);
    run(Command::new("sh").args(["-c", report.split("for more    limits: ").nth(1).unwrap()]));
    assert!(!doctor(&driver.pool).contains("for more"));
    run(Command::new("btrfs").args(["quota", "rescan", "-w"]).arg(&driver.pool));
    assert_eq!(driver.create(claim("again", "a/b")).await.unwrap().volume_context["sizeLimit"], "btrfs qgroup");

    fs::create_dir(driver.pool.join("a/plain")).unwrap();
    assert_has(&driver.create(claim("plain", "a/plain")).await.unwrap().volume_context["sizeLimit"], "plain directory");
}

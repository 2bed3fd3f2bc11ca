use crate::prelude::*;

#[test]
#[ignore = "needs root and csi-sanity: make test"]
fn csi_sanity_passes() {
    let (driver, _disk) = Driver::on_disk();
    let mut sanity = Command::new("csi-sanity");
    sanity.args(["--ginkgo.no-color", "--csi.endpoint", &driver.endpoint()]);
    sanity.arg("--csi.mountdir").arg(driver.path("mount")).arg("--csi.stagingdir").arg(driver.path("staging"));
    let report = run(&mut sanity);
    let summary = report.lines().find(|line| line.starts_with("SUCCESS!")).unwrap();
    say(&format!("csi-sanity: {summary}"));
    let passed: u32 = summary.split(' ').nth(2).unwrap().parse().unwrap();
    assert!(passed >= 30, "a capability seems to be missing: {summary}");
    assert_eq!(disk::mount_points_below(&driver.path("")), [driver.pool.as_path()]);
}

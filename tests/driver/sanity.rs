use crate::prelude::*;

/// Of csi-sanity 5.6's specs, those that apply to what the driver advertises.
const APPLICABLE: u32 = 63;

pub fn run_csi_sanity(driver: &Driver, backend: &str, access: &str) {
    let parameters = driver.path("parameters.yaml");
    fs::write(&parameters, format!("backend: {backend}\n")).unwrap();
    let mut sanity = Command::new("csi-sanity");
    sanity.args(["--ginkgo.no-color", "--csi.endpoint", &driver.endpoint(), "--csi.testvolumeaccesstype", access]);
    sanity.arg("--csi.mountdir").arg(driver.path("mount")).arg("--csi.stagingdir").arg(driver.path("staging"));
    let report = run(sanity.arg("--csi.testvolumeparameters").arg(parameters));
    let summary = report.lines().find(|line| line.starts_with("SUCCESS!")).unwrap();
    say(&format!("csi-sanity in {}: {summary}", std::thread::current().name().unwrap()));
    let passed: u32 = summary.split(' ').nth(2).unwrap().parse().unwrap();
    assert!(passed >= APPLICABLE, "a capability seems to be missing: {summary}");
    assert_eq!(disk::mount_points_below(&driver.path("")), [driver.pool.as_path()]);
    assert_eq!(disk::loop_devices_below(&driver.pool), [""; 0]);
}

pub async fn csi_sanity_passes(backend: Backend) {
    // csi-sanity cannot ask for an fsType, so its images get the default. That is ext4 in tests/vm.
    run_csi_sanity(&backend.start().0, if backend.image.is_some() { "image" } else { "directory" }, "mount");
}

#[test]
#[ignore = "needs root and csi-sanity: make test"]
fn csi_sanity_passes_with_block_access() {
    run_csi_sanity(&Driver::on_disk().0, "image", "block");
}

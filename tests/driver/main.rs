//! The driver, through its socket. A `case_N` test is a fault that users of other local provisioners reported.

mod adoption;
mod backends;
mod behaviours;
mod capacity;
mod confinement;
mod copies;
mod deletion;
mod doctor;
mod images;
mod metrics;
mod mounts;
mod pools;
mod process;
mod requests;
mod sanity;
mod stats;
mod vm;

mod prelude {
    pub use std::{
        fs,
        os::unix::fs::{MetadataExt, PermissionsExt, symlink},
        path::Path,
        process::Command,
    };

    pub use homelab_proto::csi::{volume_capability::access_mode::Mode, *};
    pub use homelab_tests::{disk::Format, driver::*, *};
    pub use nix::sys::signal::Signal;
    pub use tonic::Code;

    /// Makes a volume that holds the file `note`.
    pub async fn with_note(driver: &Driver, request: Claim) -> Volume {
        let volume = driver.create(request).await.unwrap();
        fs::write(data(&volume).join("note"), "precious").unwrap();
        volume
    }

    #[track_caller]
    pub fn assert_note(directory: &Path) {
        assert_eq!(fs::read_to_string(directory.join("note")).unwrap(), "precious");
    }

    /// Writes a file as a pod would: not as root, whom ext4 lets past a quota.
    pub fn write_as_pod(path: &Path, mebibytes: i64) -> Result<String, String> {
        use std::os::unix::process::CommandExt;
        let mut dd = Command::new("dd");
        dd.args([
            "if=/dev/zero",
            "bs=1048576",
            "conv=fsync",
            &format!("count={mebibytes}"),
            &format!("of={}", path.display()),
        ]);
        attempt(dd.uid(4321).gid(4321), "")
    }

    #[track_caller]
    pub fn await_removals(driver: &Driver) {
        becomes(0, || entries(&driver.pool.join(".homelab/deleting")).len());
    }
}

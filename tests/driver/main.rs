//! The driver, through its socket. A `case_N` test is a fault that users of other local provisioners reported.

mod adoption;
mod confinement;
mod deletion;
mod mounts;
mod pools;
mod process;
mod requests;
mod sanity;

mod prelude {
    pub use std::{
        fs,
        os::unix::fs::{MetadataExt, PermissionsExt, symlink},
        process::Command,
    };

    pub use homelab_proto::csi::{volume_capability::access_mode::Mode, *};
    pub use homelab_tests::{driver::*, *};
    pub use nix::sys::signal::Signal;
    pub use tonic::Code;

    /// Makes a volume that holds the file `note`.
    pub async fn with_note(driver: &Driver, request: Claim) -> Volume {
        let volume = driver.create(request).await.unwrap();
        fs::write(data(&volume).join("note"), "precious").unwrap();
        volume
    }

    #[track_caller]
    pub fn assert_note(directory: &std::path::Path) {
        assert_eq!(fs::read_to_string(directory.join("note")).unwrap(), "precious");
    }

    #[track_caller]
    pub fn await_removals(driver: &Driver) {
        becomes(0, || entries(&driver.pool.join(".homelab/deleting")).len());
    }
}

//! `tests/vm` runs these, under a kernel that has project quotas and lets ext4 grow while mounted.

use std::os::unix::process::CommandExt;

use crate::{backends::suite, behaviours, commands, prelude::*};

suite! {
    "needs a virtual machine: make test",
    xfs_projects: XfsWithProjects, None, "project quota";
    ext4_projects: Ext4WithProjects, None, "project quota";
}

#[tokio::test]
#[ignore = "needs a virtual machine: make test"]
async fn an_ext4_image_grows_while_mounted_and_passes_csi_sanity() {
    assert!(behaviours::may_grow_mounted_ext4());
    let backend = Backend { pool: Format::Ext4, image: Some("ext4"), limit: "image size" };
    behaviours::case_12_growing_while_writing(backend).await;
    crate::sanity::csi_sanity_passes(backend).await;
}

#[tokio::test]
#[ignore = "needs a virtual machine: make test"]
async fn foreign_data_joins_a_project_unless_it_has_symlinks() {
    for format in [Format::XfsWithProjects, Format::Ext4WithProjects] {
        let (driver, _disk) = Driver::on(format, 512, &[]);
        for name in ["files", "links"] {
            let inner = driver.pool.join(format!("a/{name}/inner"));
            fs::create_dir_all(&inner).unwrap();
            fs::write(inner.join("old"), vec![1; 6 << 20]).unwrap();
            fs::set_permissions(&inner, fs::Permissions::from_mode(0o777)).unwrap();
        }
        symlink("old", driver.pool.join("a/links/inner/link")).unwrap();

        let files = driver.create(claim("files", "a/files").bytes(8 * MIB)).await.unwrap();
        let target = driver.publish(&files, "files").await.unwrap();
        fs::rename(target.join("inner/old"), target.join("moved")).unwrap();
        write_as_pod(&target.join("inner/new"), 4).unwrap_err();
        fs::remove_file(target.join("inner/new")).unwrap();
        let touch = "for i in $(seq 2100); do : >$0/$i || exit 1; done";
        attempt(Command::new("sh").uid(4321).args(["-c", touch]).arg(target.join("inner")), "").unwrap_err();
        assert_eq!(driver.stats(&files, "files").await.usage[1].total, 2048);

        let links = driver.create(claim("links", "a/links").bytes(8 * MIB)).await.unwrap();
        assert_has(&links.volume_context["sizeLimit"], "symlinks");
        let clone = driver.create(claim("clone", "a/clone").bytes(8 * MIB).cloning(&links)).await.unwrap();
        assert_eq!(clone.volume_context["sizeLimit"], "project quota");
        fs::rename(data(&clone).join("inner/link"), data(&clone).join("link")).unwrap();
    }
}

#[tokio::test]
#[ignore = "needs a virtual machine: make test"]
async fn what_commands_bring_back_has_a_project_quota() {
    for pool in [Format::XfsWithProjects, Format::Ext4WithProjects] {
        commands::brings_back(Backend { pool, image: None, limit: "project quota" }).await;
    }
}

//! Pools on filesystems that lack something: real mergerfs and bindfs, and ext2.

use std::{
    os::unix::fs::{DirBuilderExt, FileExt},
    process::Child,
};

use rustix::fs::{XattrFlags, setxattr};

use crate::{doctor::doctor, prelude::*};

const WORK_FOLDERS: [&str; 4] = ["incoming", "staging", "pending", "waiting"];

/// The process behind a FUSE mount.
struct Fuse(Child);

impl Fuse {
    fn mount(command: &mut Command, at: &Path) -> Self {
        let fuse = Self(command.arg(at).spawn().unwrap());
        becomes(1, || disk::mounts_at(at).len());
        fuse
    }

    /// Mounts the folder `source` as the driver's pool.
    fn bindfs(driver: &Driver, source: &Path, flags: &[&str]) -> Self {
        fs::create_dir_all(source).unwrap();
        Self::mount(Command::new("bindfs").arg("-f").args(flags).arg(source), &driver.pool)
    }

    /// Joins the folders `disk1` and `disk2` as the driver's pool.
    fn mergerfs(driver: &Driver, options: &str) -> Self {
        let branches = ["disk1", "disk2"].map(|name| driver.path(name).display().to_string());
        branches.iter().for_each(|branch| fs::create_dir_all(branch).unwrap());
        let options = format!("-ominfreespace=1M,{options}");
        Self::mount(Command::new("mergerfs").args(["-f", &options, &branches.join(":")]), &driver.pool)
    }
}

impl Drop for Fuse {
    fn drop(&mut self) {
        stop(&mut self.0, Signal::SIGKILL);
    }
}

fn prepare() -> Driver {
    disk::enter_private_namespace();
    Driver::prepare()
}

/// Takes a directory and an image through all that can be done with them.
async fn exercise(driver: &Driver) {
    let volume = with_note(driver, claim("r", "a/b").with("reclaimPolicy", "Retain")).await;
    let mounted = driver.publish(&volume, "target").await.unwrap();
    write_as_pod(&mounted.join("bulk"), 2).unwrap();
    fs::hard_link(mounted.join("note"), mounted.join("linked")).unwrap();
    symlink("note", mounted.join("link")).unwrap();
    let sparse = fs::File::create(mounted.join("sparse")).unwrap();
    sparse.write_all_at(b"island", 3 << 20).and_then(|()| sparse.set_len(6 << 20)).unwrap();
    drop(sparse);
    driver.unpublish(&volume, "target").await.unwrap();
    // FUSE keeps a file's former link count for a second.
    becomes(2, || fs::metadata(data(&volume).join("note")).unwrap().nlink());
    let original = tree::describe(&data(&volume));

    let snapshot = driver.snapshot("s", &volume).await.unwrap();
    driver.import("c/imported", &driver.export("--claim a/b").unwrap()).unwrap();
    driver.delete(&volume).await.unwrap();
    driver.ask("trash put a/b").unwrap();
    driver.ask("trash restore a/b").unwrap();
    for request in
        [claim("restored", "b/restored").restoring(&snapshot), claim("i", "c/imported"), claim("again", "a/b")]
    {
        let copy = data(&driver.create(request).await.unwrap());
        becomes(original.clone(), || tree::describe(&copy));
    }
    driver.delete_snapshot(&snapshot).await.unwrap();

    let image = driver.create(claim("image", "d/image").image("ext4").bytes(128 * MIB)).await.unwrap();
    fs::write(driver.publish(&image, "image").await.unwrap().join("note"), "precious").unwrap();
    let devices = disk::loop_devices_below(&driver.pool);
    assert_eq!(fs::read_to_string(format!("/sys/block/{}/loop/dio", devices[0])).unwrap(), "0\n");
    let clone = driver.create(claim("clone", "d/clone").image("ext4").bytes(128 * MIB).cloning(&image)).await.unwrap();
    assert!(fs::metadata(data(&clone)).unwrap().blocks() * 512 < 32 << 20, "the copy has no holes");
    assert_note(&driver.publish(&clone, "clone").await.unwrap());
    driver.unpublish(&clone, "clone").await.unwrap();
    driver.unpublish(&image, "image").await.unwrap();

    let report = doctor(&driver.pool);
    ["filesystem  fuse", "lacks       birth times", "buffered I/O"].iter().for_each(|part| assert_has(&report, part));
    assert!(!report.contains("problem"), "{report}");
    await_removals(driver);
    becomes([""; 0], || leftovers(driver, &WORK_FOLDERS));
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_pool_on_bindfs_serves_everything() {
    let mut driver = prepare();
    let _fuse = Fuse::bindfs(&driver, &driver.path("source"), &[]);
    driver.start();
    exercise(&driver).await;
}

/// Makes a folder at the path of another, with the same inode number.
fn replace(folder: &Path) {
    let inode = fs::metadata(folder).unwrap().ino();
    // FUSE closes the former folder a moment later, and only then is its number free.
    becomes(inode, || {
        fs::remove_dir(folder).and_then(|()| fs::create_dir(folder)).unwrap();
        fs::metadata(folder).unwrap().ino()
    });
    fs::write(folder.join("note"), "precious").unwrap();
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn without_birth_times_an_inode_number_is_no_proof_that_the_driver_made_a_folder() {
    for is_fuse in [false, true] {
        let mut driver = prepare();
        let (image, ext4) =
            (driver.path("disk.img"), if is_fuse { driver.path("source") } else { driver.pool.clone() });
        run(Command::new("mkfs.ext4").args(["-q", "-b4096", "-I128"]).arg(&image).arg("64M"));
        fs::create_dir_all(&ext4).unwrap();
        run(Command::new("mount").arg("-oloop").arg(&image).arg(&ext4));
        let _fuse = is_fuse.then(|| Fuse::bindfs(&driver, &ext4, &[]));
        driver.start();
        for (name, is_adopted) in [("a/held", false), ("a/adopted", true)] {
            let mut volume = driver.create(claim(name, name)).await.unwrap();
            replace(&data(&volume));
            if is_adopted {
                volume = driver.create(claim("again", name)).await.unwrap();
            }
            driver.delete(&volume).await.unwrap();
            assert_note(&data(&volume));
        }

        // ext4 gives each use of an inode a generation, which is proof enough.
        for request in [claim("own", "a/own"), claim("image", "a/image").image("raw").bytes(MIB)] {
            let volume = driver.create(request).await.unwrap();
            driver.crash_and_restart();
            driver.delete(&volume).await.unwrap();
            assert_eq!(data(&volume).exists(), is_fuse);
        }
        assert_eq!(doctor(&driver.pool).contains("birth times"), is_fuse);
        disk::unmount(&ext4);
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_pool_on_mergerfs_serves_everything() {
    for policy in ["category.create=rand", "category.create=epmfs,ignorepponrename=true"] {
        let mut driver = prepare();
        for folder in ["disk1/.homelab", "disk2/b", "disk2/d"] {
            fs::create_dir_all(driver.path(folder)).unwrap();
        }
        // An earlier release closed this folder to the pods' users.
        fs::DirBuilder::new().mode(0o700).create(driver.path("disk2/a")).unwrap();
        let _fuse = Fuse::mergerfs(&driver, &format!("allow_other,use_ino,{policy}"));
        driver.start();
        exercise(&driver).await;
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn mergerfs_that_preserves_paths_never_splits_a_volume_and_its_refusals_name_the_cure() {
    let mut driver = prepare();
    for folder in ["disk1/.homelab", "disk1/both/split", "disk2/both/split", "disk2/far"] {
        fs::create_dir_all(driver.path(folder)).unwrap();
    }
    ["disk1/both/split/one", "disk2/both/split/two"].iter().for_each(|file| fs::write(driver.path(file), "").unwrap());
    let _fuse = Fuse::mergerfs(&driver, "category.create=epmfs,cache.files=off");
    driver.start();
    let (cure, report) = ("ignorepponrename=true", doctor(&driver.pool));
    ["because the create", cure, "allow_other", "use_ino", "SQLite"].iter().for_each(|part| assert_has(&report, part));

    let far = with_note(&driver, claim("far", "far/volume")).await;
    let snapshot = driver.snapshot("s", &far).await.unwrap();
    let (restore, image) = (claim("r", "far/restored").restoring(&snapshot), claim("i", "far/image").image("raw"));
    for request in [&restore, &image] {
        assert_fails(driver.create(request.clone()).await, Code::FailedPrecondition, cure);
    }
    let split = driver.create(claim("split", "both/split")).await.unwrap();
    driver.delete(&split).await.unwrap();
    assert_has(&driver.ask("trash put both/split").unwrap_err(), cure);
    assert_eq!(entries(&data(&split)), ["one", "two"]);
    assert_eq!(entries(&driver.pool.join("far")), ["volume"]);
    becomes([""; 0], || leftovers(&driver, &["incoming", "trash"]));

    setxattr(driver.pool.join(".mergerfs"), "user.mergerfs.ignorepponrename", b"true", XattrFlags::empty()).unwrap();
    assert!(!doctor(&driver.pool).contains(cure));
    assert_note(&data(&driver.create(restore).await.unwrap()));
    driver.create(image).await.unwrap();
    driver.ask("trash put both/split").unwrap();
    assert!(!data(&split).exists());
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn what_a_filesystem_cannot_store_is_refused_by_name() {
    let mut driver = prepare();
    let _fuse = Fuse::bindfs(&driver, &driver.path("source"), &["--xattr-none", "--chown-deny"]);
    driver.start();
    for report in [doctor(&driver.pool), driver.log()] {
        ["extended attributes: ", "owners and modes: "].iter().for_each(|part| assert_has(&report, part));
    }
    let volume = with_note(&driver, claim("r", "a/b")).await;
    assert_fails(driver.snapshot("s", &volume).await, Code::FailedPrecondition, "no_root_squash");

    let mut driver = prepare();
    let _fuse = Fuse::bindfs(&driver, &driver.path("source"), &["--xattr-none"]);
    driver.start();
    let outside = driver.path("outside");
    fs::create_dir(&outside).unwrap();
    let take_in = format!("take-in --from {} --claim a/b", outside.display());
    setxattr(&outside, "user.mine", b"1", XattrFlags::empty()).unwrap();
    assert_has(&driver.ask(&take_in).unwrap_err(), "does not take the extended attribute user.mine");
}

/// Two mounts of one folder stand in for two nodes' mounts of NFS. As there, neither sees the other's locks.
#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_pool_that_two_nodes_mount_is_served_by_one() {
    let (mut first, mut second) = (prepare(), Driver::prepare());
    let _mounts = [&first, &second].map(|driver| Fuse::bindfs(driver, &first.path("export"), &[]));
    first.start();
    with_note(&first, claim("r", "a/b")).await;
    assert_eq!(fs::read_to_string(first.pool.join(".homelab/node")).unwrap(), "node1\n");
    // The first node's pods go on while its driver restarts.
    first.stop(Signal::SIGTERM);
    let mut serve = Command::new(program("homelab-csi"));
    serve.args(["serve", "--node-id=node2", "--endpoint", &second.endpoint(), "--pool"]).arg(&second.pool);
    second.start_as(&mut serve);
    let refusal = second.create(claim("other", "a/b")).await.unwrap_err();
    assert_has(refusal.message(), r#"node "node1" serves it"#);
    assert_has(&attempt(second.cli("trash purge --all").env("HOMELAB_NODE", "node2"), "").unwrap_err(), "serves it");
    assert_has(&run(second.cli("doctor").env("HOMELAB_NODE", "node2")), "storage.poolNodes");

    run(Command::new("sh").args(["-c", refusal.message().split(", run ").nth(1).unwrap()]));
    second.stop(Signal::SIGTERM);
    second.start_as(&mut serve);
    assert_note(&data(&second.create(claim("other", "a/b")).await.unwrap()));
}

#[test]
#[ignore = "needs root: make test"]
fn emergency_space_is_held_where_fallocate_holds_nothing_and_a_full_pool_is_probed_without_harm() {
    let mut driver = prepare();
    run(Command::new("mkfs.ext2").args(["-q", "-m0", "-b4096"]).arg(driver.path("disk.img")).arg("32M"));
    run(Command::new("mount").arg("-oloop").arg(driver.path("disk.img")).arg(&driver.pool));
    driver.start();
    let pieces = || fs::read_dir(driver.pool.join(".homelab/ballast")).into_iter().flatten().flatten();
    becomes(true, || pieces().map(|piece| piece.metadata().unwrap().blocks() * 512).sum::<u64>() >= 2 << 20);

    let filler = format!("of={}", driver.pool.join("filler").display());
    attempt(Command::new("dd").args(["if=/dev/zero", "bs=4096", &filler]), "").unwrap_err();
    driver.crash_and_restart();
    assert_has(&doctor(&driver.pool), "No space left");
    assert_has(&driver.log(), "its filesystem was not probed");
    assert_eq!(leftovers(&driver, &WORK_FOLDERS), [""; 0]);
}

#[test]
#[ignore = "needs root: make test"]
fn the_doctors_advice_on_quotas_never_leaves_a_disk_that_does_not_mount() {
    let mut driver = prepare();
    let image = driver.path("disk.img");
    let ext4 = disk::Disk::ext4(image.clone());
    ext4.mount(&driver.pool);
    let report = doctor(&driver.pool);
    let command = report.split("while it is not mounted, ").nth(1).unwrap().split(';').next().unwrap();
    disk::unmount(&driver.pool);
    // The function stands in for a kernel without the module.
    let script = format!("modprobe() {{ false; }}; {}", command.replace("DEVICE", image.to_str().unwrap()));
    attempt(Command::new("sh").args(["-c", &script]), "").unwrap_err();
    assert!(!run(Command::new("dumpe2fs").arg("-h").arg(&image)).contains("quota"));

    driver = Driver::prepare();
    let image = driver.path("disk.img");
    disk::Disk::new(image.clone(), Format::Xfs, 320).mount(&driver.pool);
    let is_advised = doctor(&driver.pool).contains("add prjquota");
    disk::unmount(&driver.pool);
    let mounted = attempt(Command::new("mount").arg("-oloop,prjquota").arg(&image).arg(&driver.pool), "");
    assert_eq!(mounted.is_ok(), is_advised, "{mounted:?}");
}

use std::os::unix::fs::FileExt;

use crate::prelude::*;

fn image(request: &str, fs_type: &str) -> Claim {
    claim(request, "a/b").image(fs_type).bytes(400 * MIB)
}

fn allocated(volume: &Volume) -> u64 {
    (fs::metadata(data(volume)).unwrap().blocks() * 512) >> 20
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn an_image_is_sparse_uses_direct_io_and_gives_space_back() {
    for fs_type in ["ext4", "xfs"] {
        let (driver, _disk) = Driver::on(Format::Ext4, 1024, &[]);
        let volume = driver.create(image("r", fs_type)).await.unwrap();
        let (path, empty) = (driver.publish(&volume, "one").await.unwrap(), allocated(&volume));
        assert!(empty < 80, "{empty}");
        let reader =
            driver.publish_as(&volume, "two", capability(Mode::SingleNodeMultiWriter, &[]), true).await.unwrap();
        let [device] = &disk::loop_devices_below(&driver.pool)[..] else { panic!("two mounts must share a device") };
        assert_eq!(fs::read_to_string(format!("/sys/block/{device}/loop/dio")).unwrap(), "1\n");

        write_as_pod(&path.join("file"), 100).unwrap();
        assert!(allocated(&volume) >= 100 && fs::remove_file(reader.join("file")).is_err());
        fs::remove_file(path.join("file")).unwrap();
        becomes(true, || {
            disk::sync(&path);
            allocated(&volume) < empty + 20
        });
        let odd = capability(Mode::SingleNodeMultiWriter, &["vers=4"]);
        assert_fails(driver.publish_as(&volume, "three", odd, false).await, Code::InvalidArgument, "\"vers\"");
        driver.unpublish(&volume, "one").await.unwrap();
        driver.unpublish(&volume, "two").await.unwrap();
        becomes(0, || disk::loop_devices_below(&driver.pool).len());
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn nothing_that_exists_is_ever_formatted() {
    let (driver, _disk) = Driver::on(Format::Ext4, 1024, &[]);
    let volume = driver.create(image("first", "ext4")).await.unwrap();
    fs::write(driver.publish(&volume, "target").await.unwrap().join("note"), "precious").unwrap();
    driver.unpublish(&volume, "target").await.unwrap();
    let volume = driver.create(image("as-xfs", "xfs")).await.unwrap();
    assert_note(&driver.publish(&volume, "target").await.unwrap());
    driver.unpublish(&volume, "target").await.unwrap();

    fs::File::options().write(true).open(data(&volume)).unwrap().write_all_at(&[0; 4096], 0).unwrap();
    let damaged = tree::describe(&data(&volume));
    assert_fails(driver.publish(&volume, "target").await, Code::FailedPrecondition, "no longer an ext4 image");
    assert_eq!(tree::describe(&data(&volume)), damaged);

    fs::write(driver.pool.join("a/letter"), "not an image").unwrap();
    assert_fails(driver.create(claim("letter", "a/letter").image("ext4")).await, Code::FailedPrecondition, "kept data");
    assert_eq!(fs::read_to_string(driver.pool.join("a/letter")).unwrap(), "not an image");
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_dirty_filesystem_is_checked_before_it_is_mounted() {
    let (driver, _disk) = Driver::on(Format::Ext4, 1024, &[]);
    let volume = driver.create(image("r", "ext4")).await.unwrap();
    fs::write(driver.publish(&volume, "target").await.unwrap().join("note"), "precious").unwrap();
    driver.unpublish(&volume, "target").await.unwrap();
    let spoil = |commands: [&str; 2]| {
        commands.map(|command| run(Command::new("debugfs").args(["-w", "-R", command]).arg(data(&volume))))
    };

    spoil(["set_inode_field note links_count 5", "ssv state 0"]);
    let by_hand = run(Command::new("losetup").args(["--find", "--show"]).arg(data(&volume)));
    assert_fails(driver.publish(&volume, "target").await, Code::FailedPrecondition, "detach it first");
    run(Command::new("losetup").args(["-d", &by_hand]));
    becomes(0, || disk::loop_devices_below(&driver.pool).len());
    let path = driver.publish(&volume, "target").await.unwrap();
    assert_eq!(fs::metadata(path.join("note")).unwrap().nlink(), 1);
    driver.unpublish(&volume, "target").await.unwrap();

    spoil(["clri /", "ssv state 0"]);
    assert_fails(driver.publish(&volume, "target").await, Code::FailedPrecondition, "needs a repair by hand");
    assert!(!driver.path("target").exists());
    becomes(0, || disk::loop_devices_below(&driver.pool).len());
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_pod_can_end_after_its_filesystem_has_failed() {
    let (driver, _disk) = Driver::on(Format::Ext4, 1024, &[]);
    let volume = driver.create(image("r", "xfs")).await.unwrap();
    let path = driver.publish(&volume, "target").await.unwrap();
    fs::write(path.join("note"), "precious").unwrap();
    disk::sync(&path);
    run(Command::new("xfs_io").args(["-x", "-c", "shutdown -f"]).arg(&path));
    assert!(driver.stats(&volume, "target").await.volume_condition.unwrap().abnormal);
    driver.unpublish(&volume, "target").await.unwrap();
    assert_note(&driver.publish(&volume, "target").await.unwrap());
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_volume_is_never_left_frozen() {
    let (mut driver, _disk) = Driver::on(Format::Ext4, 2048, &[]);
    let volume = driver.create(image("r", "ext4")).await.unwrap();
    let path = driver.publish(&volume, "target").await.unwrap();
    write_as_pod(&path.join("file"), 300).unwrap();
    let fsfreeze = |verb| attempt(Command::new("fsfreeze").arg(verb).arg(&path), "");
    let is_frozen = || fsfreeze("--freeze").and_then(|_| fsfreeze("--unfreeze")).is_err();
    let signal = |name, pid: &str| run(Command::new("kill").args([name, pid]));

    for ending in ["driver", "container", "sigterm"] {
        let mut controller = driver.controller();
        let request = CreateSnapshotRequest {
            name: ending.into(),
            source_volume_id: volume.volume_id.clone(),
            ..Default::default()
        };
        let call = tokio::spawn(async move { controller.create_snapshot(request).await });
        let incoming = driver.pool.join(".homelab/incoming");
        while !fs::read_dir(&incoming).unwrap().any(|draft| draft.unwrap().metadata().is_ok_and(|meta| meta.len() > 0))
        {
            assert!(!call.is_finished());
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        driver.signal(Signal::SIGSTOP);
        assert!(is_frozen(), "the copy was not caught in time");
        match ending {
            "driver" => drop(driver.stop(Signal::SIGKILL)),
            "container" => {
                signal("-KILL", &run(Command::new("pgrep").args(["-P", &driver.pid()])));
                driver.stop(Signal::SIGKILL);
                assert!(is_frozen());
                driver.start();
                driver.stop(Signal::SIGKILL);
            }
            _ => {
                signal("-TERM", &driver.pid());
                call.abort();
                assert!(driver.stop(Signal::SIGCONT).success());
            }
        }
        becomes(false, is_frozen);
        driver.start();
        await_removals(&driver);
        assert!(ending == "sigterm" || driver.snapshots().await.is_empty());
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_raw_volume_is_a_block_device_that_grows_and_is_copied() {
    for (format, reflinks) in [(Format::Ext4, false), (Format::Xfs, true)] {
        let (mut driver, _disk) = Driver::on(format, 1024, &[]);
        let volume = driver.create(image("r", "raw")).await.unwrap();
        let device = driver.publish_as(&volume, "writer", block(), false).await.unwrap();
        driver.publish_as(&volume, "writer", block(), false).await.unwrap();
        let write = |path: &Path, at| {
            fs::File::options()
                .write(true)
                .open(path)
                .and_then(|file| file.write_all_at(b"precious", at).and(file.sync_all()))
        };
        write(&device, 4096).unwrap();
        write(&device, 450 << 20).unwrap_err();
        driver.expand(&volume, "writer", 500 * MIB).await.unwrap();
        write(&device, 450 << 20).unwrap();
        assert_eq!(driver.stats(&volume, "writer").await.usage[0].total, 500 * MIB);
        write(&driver.publish_as(&volume, "reader", block(), true).await.unwrap(), 0).unwrap_err();
        assert_fails(driver.publish(&volume, "files").await, Code::InvalidArgument, "volumeMode");

        assert_eq!(driver.snapshot_with("atomic", &volume, "required").await.is_ok(), reflinks);
        let clone = driver.create(claim("clone", "a/clone").image("raw").cloning(&volume)).await.unwrap();
        let mut read = [0; 8];
        fs::File::open(driver.publish_as(&clone, "clone", block(), false).await.unwrap())
            .unwrap()
            .read_exact_at(&mut read, 450 << 20)
            .unwrap();
        assert_eq!(&read, b"precious");
        assert!(allocated(&clone) < 2);

        driver.unpublish(&volume, "writer").await.unwrap();
        driver.unpublish(&volume, "reader").await.unwrap();
        assert!(!device.exists());
        // As if the driver had died between unmounting and detaching.
        disk::unmount(&driver.path("clone"));
        assert_eq!(disk::loop_devices_below(&driver.pool).len(), 1);
        driver.crash_and_restart();
        becomes(0, || disk::loop_devices_below(&driver.pool).len());

        run(Command::new("mkfs.ext4").arg("-q").arg(data(&volume)));
        assert_fails(driver.create(image("files", "ext4")).await, Code::FailedPrecondition, "is a raw block image");
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_new_image_takes_no_more_than_the_room_that_it_asks_for() {
    let sizes = [300 * MIB, GIB, 2 * GIB, 16 * GIB, 32 * GIB, 64 * GIB, 128 * GIB, 1024 * GIB];
    for (fs_type, size) in ["ext4", "xfs"].into_iter().flat_map(|fs_type| sizes.map(|size| (fs_type, size))) {
        let (driver, _disk) = Driver::on(Format::Ext4, 1536, &["--keep-trash=0"]);
        let volume = driver.create(image("first", fs_type).bytes(size)).await.unwrap();
        let taken = fs::metadata(data(&volume)).unwrap().blocks() * 512;
        driver.delete(&volume).await.unwrap();
        await_removals(&driver);
        disk::take_all_but(&driver.pool, taken.try_into().unwrap());
        let second = driver.create(image("second", fs_type).bytes(size)).await;
        assert_fails(second, Code::ResourceExhausted, "the image needs");
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_pool_that_fills_while_an_image_is_formatted_is_said_to_be_full() {
    for fs_type in ["ext4", "xfs"] {
        let (mut driver, _disk) = Driver::on_disk();
        // The real mkfs, just after a pod has taken the room.
        let (pool, path) = (driver.pool.display(), std::env::var("PATH").unwrap());
        let script = format!("#!/bin/sh\ncat /dev/zero >{pool}/filler 2>&-\nPATH='{path}' exec mkfs.{fs_type} \"$@\"");
        let wrapper = driver.path(&format!("mkfs.{fs_type}"));
        run(Command::new("sh").args(["-c", r#"printf %s "$1" >"$0" && chmod +x "$0""#]).arg(wrapper).arg(script));
        driver.stop(Signal::SIGTERM);
        driver.start_as(driver.command().env("PATH", format!("{}:{path}", driver.path("").display())));
        assert_fails(driver.create(image("r", fs_type)).await, Code::ResourceExhausted, "No space left");
        becomes([""; 0], || leftovers(&driver, &["incoming", "deleting"]));
        assert!(!driver.pool.join("a/b").exists());
    }
}

/// The kernel refuses to describe a loop device whose file is on an XFS that has shut down.
#[tokio::test]
#[ignore = "needs root: make test"]
async fn images_on_a_dead_disk_hinder_no_namesake_and_can_be_unpublished() {
    for fs_type in ["ext4", "raw"] {
        let ((dead, _dead_disk), (healthy, _disk)) = (Driver::on(Format::Xfs, 512, &[]), Driver::on_disk());
        let access = || if fs_type == "raw" { block() } else { capability(Mode::SingleNodeMultiWriter, &[]) };
        let lost = dead.create(image("r", fs_type)).await.unwrap();
        dead.publish_as(&lost, "one", access(), false).await.unwrap();
        let other = dead.create(claim("other", "a/other")).await.unwrap();
        disk::cut_power(&dead.pool).unwrap();

        let volume = healthy.create(image("r", fs_type)).await.unwrap();
        healthy.publish_as(&volume, "one", access(), false).await.unwrap();
        healthy.unpublish(&volume, "one").await.unwrap();
        healthy.delete(&volume).await.unwrap();

        assert_fails(dead.unpublish(&other, "one").await, Code::FailedPrecondition, "other than this volume");
        dead.unpublish(&lost, "one").await.unwrap();
        assert!(!dead.path("one").exists());
        becomes([""; 0], || disk::loop_devices_below(&dead.pool));
    }
}

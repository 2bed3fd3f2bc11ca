use std::io::ErrorKind;

use homelab_tests::disk::mounts_at;

use crate::prelude::*;

#[tokio::test]
#[ignore = "needs root: make test"]
async fn publishing_many_times_at_once_gives_one_mount() {
    let (driver, _disk) = Driver::on_disk();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    let target = driver.path("target");
    futures::future::try_join_all((0..8).map(|_| driver.publish(&volume, "target"))).await.unwrap();
    assert_eq!(mounts_at(&target).len(), 1);
    fs::write(target.join("written"), "").unwrap();

    futures::future::try_join_all((0..8).map(|_| driver.unpublish(&volume, "target"))).await.unwrap();
    assert!(!target.exists());
    assert_eq!(entries(&data(&volume)), ["note", "written"]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn read_only_and_mount_flags_apply_to_that_mount_alone() {
    let (driver, _disk) = Driver::on_disk();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    for (target, mode, flags, readonly) in [
        ("field", Mode::SingleNodeMultiWriter, &["rw"][..], true),
        ("flag", Mode::SingleNodeMultiWriter, &["ro"], false),
        ("mode", Mode::MultiNodeReaderOnly, &[], false),
    ] {
        let path = driver.publish_as(&volume, target, capability(mode, flags), readonly).await.unwrap();
        assert_note(&path);
        assert_eq!(fs::write(path.join("new"), "").unwrap_err().kind(), ErrorKind::ReadOnlyFilesystem);
    }
    assert_fails(driver.publish(&volume, "field").await, Code::AlreadyExists, "other options");

    let strict = capability(Mode::MultiNodeMultiWriter, &["noexec,nosuid", "nodev", "noatime"]);
    let path = driver.publish_as(&volume, "strict", strict, false).await.unwrap();
    assert_eq!(mounts_at(&path), ["rw,nosuid,nodev,noexec,noatime"]);
    assert_eq!(mounts_at(&driver.pool), ["rw,relatime"]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn read_write_once_pod_admits_one_mount() {
    let (driver, _disk) = Driver::on_disk();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    let publish = |target| driver.publish_as(&volume, target, capability(Mode::SingleNodeSingleWriter, &[]), false);
    publish("first").await.unwrap();
    publish("first").await.unwrap();
    assert_fails(publish("second").await, Code::FailedPrecondition, "for one pod");
    driver.unpublish(&volume, "first").await.unwrap();
    publish("second").await.unwrap();
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn another_volumes_mount_is_left_alone() {
    let (driver, _disk) = Driver::on_disk();
    let mounted = with_note(&driver, claim("one", "a/b")).await;
    let other = driver.create(claim("two", "a/c")).await.unwrap();
    let target = driver.publish(&mounted, "target").await.unwrap();
    assert_fails(driver.publish(&other, "target").await, Code::FailedPrecondition, "something other");
    assert_fails(driver.unpublish(&other, "target").await, Code::FailedPrecondition, "something other");
    assert_note(&target);
}

#[tokio::test]
async fn case_4_a_directory_removed_by_hand_is_reported_and_not_made_again() {
    let driver = Driver::plain();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    fs::remove_dir(data(&volume)).unwrap();
    assert_fails(driver.publish(&volume, "target").await, Code::FailedPrecondition, "a/b is missing");
    assert_fails(driver.create(claim("r", "a/b")).await, Code::FailedPrecondition, "a/b is missing");
    let condition = driver.condition(&volume).await.unwrap();
    assert!(condition.abnormal);
    assert_has(&condition.message, "a/b is missing");
    assert!(!data(&volume).exists());
    driver.delete(&volume).await.unwrap();
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_pod_can_end_whatever_became_of_its_data() {
    let (driver, _disk) = Driver::on_disk();
    let mut volumes = Vec::new();
    for name in ["removed", "moved", "unplugged"] {
        volumes.push(driver.create(claim(name, &format!("a/{name}"))).await.unwrap());
        driver.publish(volumes.last().unwrap(), name).await.unwrap();
    }
    fs::remove_dir(data(&volumes[0])).unwrap();
    driver.unpublish(&volumes[0], "removed").await.unwrap();
    fs::rename(data(&volumes[1]), driver.pool.join("elsewhere")).unwrap();
    driver.unpublish(&volumes[1], "moved").await.unwrap();
    disk::unmount(&driver.pool);
    driver.unpublish(&volumes[2], "unplugged").await.unwrap();
    assert_eq!(disk::mount_points_below(&driver.path("")).len(), 0);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn case_5_publish_and_unpublish_work_after_a_reboot() {
    let (mut driver, disk) = Driver::on_disk();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    let once = || capability(Mode::SingleNodeSingleWriter, &[]);
    let target = driver.publish_as(&volume, "old-pod", once(), false).await.unwrap();
    driver.stop(Signal::SIGKILL);
    disk::unmount(&target);
    disk::unmount(&driver.pool);
    disk.mount(&driver.pool);
    driver.start();

    assert_note(&driver.publish_as(&volume, "new-pod", once(), false).await.unwrap());
    driver.unpublish(&volume, "old-pod").await.unwrap();
    assert!(!target.exists());
    driver.unpublish(&volume, "new-pod").await.unwrap();
    driver.delete(&volume).await.unwrap();
    assert!(!data(&volume).exists());
}

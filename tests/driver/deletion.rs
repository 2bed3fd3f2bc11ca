use crate::prelude::*;

fn without_trash() -> Driver {
    let mut driver = Driver::prepare();
    driver.extra_args.push("--keep-trash=0".into());
    driver.start();
    driver
}

#[tokio::test]
async fn case_9_a_large_volume_is_moved_aside_and_its_removal_survives_a_restart() {
    let mut driver = without_trash();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    for number in 0..20_000 {
        fs::File::create(data(&volume).join(number.to_string())).unwrap();
    }
    driver.delete(&volume).await.unwrap();
    driver.stop(Signal::SIGKILL);
    assert!(!data(&volume).exists());
    // Whether or not the kill came in time, there is now something left to remove.
    let left = driver.pool.join(".homelab/deleting").join(&volume.volume_id);
    fs::create_dir_all(left.join("left/over")).unwrap();

    driver.start();
    assert_eq!(entries(&data(&driver.create(claim("r2", "a/b")).await.unwrap())).len(), 0);
    await_removals(&driver);
}

#[tokio::test]
async fn deletion_follows_no_symlink_and_has_no_depth_limit() {
    let driver = without_trash();
    let other = with_note(&driver, claim("other", "a/other")).await;
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    symlink(data(&other), data(&volume).join("link")).unwrap();
    // Deeper than any path can name.
    let (top, next) = (data(&volume).join("deep"), data(&volume).join("next"));
    fs::create_dir(&top).unwrap();
    for _ in 0..3000 {
        fs::create_dir(&next).unwrap();
        fs::rename(&top, next.join("deep")).unwrap();
        fs::rename(&next, &top).unwrap();
    }
    driver.delete(&volume).await.unwrap();
    await_removals(&driver);
    assert_note(&data(&other));
}

#[tokio::test]
async fn a_directory_that_took_the_volumes_place_is_not_deleted() {
    let driver = Driver::plain();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    let photos = driver.pool.join("photos");
    fs::create_dir(&photos).unwrap();
    fs::write(photos.join("note"), "precious").unwrap();
    fs::rename(&photos, data(&volume)).unwrap();
    driver.delete(&volume).await.unwrap();
    assert_note(&data(&volume));
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn deletion_never_crosses_a_mount() {
    let (mut driver, _disk) = Driver::on_disk();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    let inner = data(&volume).join("inner");
    disk::Disk::ext4(driver.path("other.img")).mount(&inner);
    fs::write(inner.join("note"), "precious").unwrap();
    assert_fails(driver.delete(&volume).await, Code::FailedPrecondition, "holds the mount");
    assert_fails(driver.create(claim("r2", "x/y").at(&inner)).await, Code::FailedPrecondition, "inside the volume");

    // As if the mount had appeared just after that check.
    driver.stop(Signal::SIGKILL);
    let queued = driver.pool.join(".homelab/deleting").join(&volume.volume_id);
    fs::write(data(&volume).join("junk"), "").unwrap();
    fs::rename(data(&volume), &queued).unwrap();
    driver.start();
    becomes(true, || driver.log().contains("not yet fully removed"));
    assert_eq!(entries(&queued), ["inner"]);
    assert_note(&queued.join("inner"));
    driver.delete(&volume).await.unwrap();
}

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

#[tokio::test]
async fn a_namespaces_folder_goes_with_its_last_volume_unless_it_is_someone_elses() {
    let driver = Driver::plain();
    let (one, two) = (with_note(&driver, claim("1", "a/one")).await, with_note(&driver, claim("2", "a/two")).await);
    driver.delete(&one).await.unwrap();
    assert_note(&data(&two));
    driver.delete(&two).await.unwrap();
    driver
        .delete(&driver.create(claim("kept", "b/kept").with("reclaimPolicy", "Retain")).await.unwrap())
        .await
        .unwrap();
    driver.ask("trash put b/kept").unwrap();
    assert_eq!(entries(&driver.pool), [".homelab"]);
    driver.ask("trash restore a/one").unwrap();
    assert_note(&data(&driver.create(claim("again", "a/one")).await.unwrap()));

    // One folder is a class's location as well, and the other was made by hand.
    fs::create_dir(driver.pool.join("mine")).unwrap();
    fs::set_permissions(driver.pool.join("mine"), fs::Permissions::from_mode(0o750)).unwrap();
    for request in [claim("3", "c/d").at(&driver.pool.join("dev")), claim("4", "dev/d"), claim("5", "mine/d")] {
        driver.delete(&driver.create(request).await.unwrap()).await.unwrap();
    }
    assert_eq!(entries(&driver.pool), [".homelab", "a", "dev", "mine"]);
    assert_eq!(entries(&driver.pool.join("dev")), [""; 0]);
}

#[tokio::test]
async fn a_new_volume_never_loses_its_folder_to_the_deletion_of_the_last_one() {
    let driver = &without_trash();
    let churn = async |name: &str| {
        for number in 0..40 {
            let volume = with_note(driver, claim(&format!("{name}{number}"), name)).await;
            driver.delete(&volume).await.unwrap();
        }
    };
    tokio::join!(churn("a/one"), churn("a/two"), churn("a/three"));
    assert_eq!(entries(&driver.pool), [".homelab"]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn immutable_files_are_purged_and_their_other_names_stay_protected() {
    for format in [Format::Ext4, Format::Xfs] {
        let (driver, _disk) = Driver::on(format, 320, &[]);
        let volume = with_note(&driver, claim("r", "a/b")).await;
        let script = "mkdir sealed log; touch sealed/file log/file; ln note ../../outside; \
                      chattr +i note sealed/file sealed; chattr +a log/file log";
        run(Command::new("sh").args(["-ec", script]).current_dir(data(&volume)));
        driver.delete(&volume).await.unwrap();
        purge(&driver);
        assert!(fs::remove_file(driver.pool.join("outside")).is_err());
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn what_cannot_be_removed_is_listed_and_fails_only_its_own_purge() {
    let (driver, _disk) = Driver::on_disk();
    for name in ["a/stuck", "a/later"] {
        discard(&driver, name, 0).await;
    }
    let entry = driver.pool.join(".homelab/trash").join(&column(&driver.rows("trash list"), "id")[0]);
    disk::Disk::ext4(driver.path("other.img")).mount(&entry.join("inner"));
    assert_has(&driver.ask("trash purge a/stuck").unwrap_err(), "not free yet");
    let rows = driver.rows("volumes");
    assert_eq!(column(&rows, "state"), ["unremoved"]);
    assert_has(&column(&rows, "problem")[0], "mount point");
    assert_has(&driver.ask("doctor").unwrap(), "deleted data still takes space");

    driver.ask("trash purge a/later").unwrap();
    driver.snapshot("s", &with_note(&driver, claim("r", "a/b")).await).await.unwrap();
    driver.ask("snapshots delete a/b").unwrap();
    disk::unmount(&Path::new(&column(&rows, "path")[0]).join("inner"));
    purge(&driver);
    assert_eq!(driver.rows("volumes").len(), 1);
}

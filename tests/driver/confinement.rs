use crate::prelude::*;

#[tokio::test]
async fn case_6_names_and_locations_cannot_leave_the_pool() {
    let driver = Driver::plain();
    let before = entries(&driver.path(""));
    let nameless = |name: &str| Claim(CreateVolumeRequest { parameters: [].into(), ..claim(name, "a/b").0 });
    for (request, cause) in [
        (claim("r", "a/b").at(&driver.pool.join("../outside")), ".."),
        (claim("r", "a/b").at(&driver.path("outside")), "none of this node's pools"),
        (claim("r", "a/b").at(&driver.path("pool-2")), "none of this node's pools"),
        (claim("r", "a/b").at("relative".as_ref()), "absolute"),
        (claim("r", "a/b").at(&driver.pool.join(".homelab/volumes")), "reserved"),
        (claim("r", "../b"), "claim namespace"),
        (claim("r", ".homelab/volumes"), "claim namespace"),
        (claim("r", "a/../../outside"), "claim name"),
        (nameless("../outside"), "volume name"),
    ] {
        assert_fails(driver.create(request).await, Code::InvalidArgument, cause);
    }
    assert_eq!(entries(&driver.pool), [".homelab"]);

    for id in ["..", "../state", "/", driver.path("state").to_str().unwrap()] {
        let forged = Volume { volume_id: id.into(), ..Volume::default() };
        assert_fails(driver.publish(&forged, "target").await, Code::NotFound, "not an id");
        driver.delete(&forged).await.unwrap();
    }
    assert_eq!(entries(&driver.path("")), before);
}

#[tokio::test]
async fn case_6_symlinks_are_never_followed() {
    let driver = Driver::plain();
    let outside = driver.path("outside");
    fs::create_dir_all(outside.join("b")).unwrap();
    fs::write(outside.join("b/note"), "precious").unwrap();

    symlink(&outside, driver.pool.join("link")).unwrap();
    assert_fails(driver.create(claim("r", "link/b")).await, Code::FailedPrecondition, "symlink");
    assert_fails(
        driver.create(claim("r", "x/y").at(&driver.pool.join("link"))).await,
        Code::FailedPrecondition,
        "symlink",
    );

    for (name, swapped, destination) in [("a/b", "a/b", outside.join("b")), ("c/b", "c", outside.clone())] {
        let volume = driver.create(claim(swapped, name)).await.unwrap();
        fs::remove_dir_all(driver.pool.join(swapped)).unwrap();
        symlink(destination, driver.pool.join(swapped)).unwrap();
        assert_fails(driver.publish(&volume, "target").await, Code::FailedPrecondition, "symlink");
        let _ = driver.delete(&volume).await;
    }
    await_removals(&driver);
    assert_eq!(entries(&outside), ["b"]);
    assert_note(&outside.join("b"));
}

#[tokio::test]
async fn case_8_no_volume_lies_inside_another_in_either_order() {
    let outer = || claim("outer", "dev/dev");
    let inner = |driver: &Driver| claim("inner", "dev/postgres").at(&driver.pool.join("dev"));

    let mut driver = Driver::plain();
    driver.create(outer()).await.unwrap();
    driver.crash_and_restart();
    assert_fails(driver.create(inner(&driver)).await, Code::FailedPrecondition, "would lie inside the volume");

    let mut driver = Driver::plain();
    let volume = with_note(&driver, inner(&driver).with("reclaimPolicy", "Retain")).await;
    driver.crash_and_restart();
    assert_fails(driver.create(outer()).await, Code::FailedPrecondition, "would hold the volume");
    driver.delete(&volume).await.unwrap();
    assert_fails(driver.create(outer()).await, Code::FailedPrecondition, "would hold the kept data");
    fs::remove_dir_all(data(&volume)).unwrap();
    driver.create(outer()).await.unwrap();
}

#[tokio::test]
async fn case_8_holds_when_both_claims_arrive_together() {
    let driver = Driver::plain();
    for round in 0..30 {
        let outer = driver.create(claim(&format!("outer-{round}"), &format!("n{round}/x")));
        let inner = driver.create(claim(&format!("inner-{round}"), "x/y").at(&driver.pool.join(format!("n{round}"))));
        let (outer, inner) = tokio::join!(outer, inner);
        assert!(outer.is_ok() != inner.is_ok(), "{outer:?} and {inner:?}");
    }
}

#[tokio::test]
async fn no_volume_is_or_holds_a_storage_location() {
    let mut driver = Driver::plain();
    for (request, location) in [("one", "a/b"), ("two", "c/d/e")] {
        let volume = driver.create(claim(request, "x/y").at(&driver.pool.join(location))).await.unwrap();
        driver.delete(&volume).await.unwrap();
    }
    driver.crash_and_restart();
    assert_fails(
        driver.create(claim("r", "a/b")).await,
        Code::FailedPrecondition,
        "would be a class's storageLocation",
    );
    assert_fails(
        driver.create(claim("r", "c/d")).await,
        Code::FailedPrecondition,
        "would hold a class's storageLocation",
    );
    fs::remove_dir_all(driver.pool.join("a")).unwrap();
    driver.create(claim("r", "a/b")).await.unwrap();
}

#[tokio::test]
async fn a_target_cannot_be_in_a_pool() {
    let driver = Driver::plain();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    assert_fails(driver.publish(&volume, "pool/a/c").await, Code::InvalidArgument, "overlaps pool");
    assert_fails(driver.unpublish(&volume, "pool/a/b").await, Code::InvalidArgument, "overlaps pool");
    assert_eq!(entries(&driver.pool.join("a")), ["b"]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn case_7_any_user_can_write_through_the_mount_but_not_through_the_pool() {
    use std::os::unix::{fs::chown, process::CommandExt};
    let (driver, _disk) = Driver::on_disk();
    let touch = |path: std::path::PathBuf| attempt(Command::new("touch").arg(path).uid(4321).gid(4321), "");
    // The original operator left its namespace folders open.
    fs::create_dir(driver.pool.join("old")).unwrap();
    fs::set_permissions(driver.pool.join("old"), fs::Permissions::from_mode(0o755)).unwrap();
    for name in ["new/b", "old/b"] {
        let volume = driver.create(claim(name, name)).await.unwrap();
        touch(driver.publish(&volume, "target").await.unwrap().join("file")).unwrap();
        assert_has(&touch(data(&volume).join("other")).unwrap_err(), "ermission denied");
        driver.unpublish(&volume, "target").await.unwrap();
    }

    let path = driver.pool.join("new/b");
    chown(&path, Some(999), Some(998)).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o2750)).unwrap();
    let adopted = driver.create(claim("again", "new/b")).await.unwrap();
    let target = driver.publish(&adopted, "target").await.unwrap();
    let (top, file) = (fs::metadata(&target).unwrap(), fs::metadata(target.join("file")).unwrap());
    assert_eq!((top.uid(), top.gid(), top.mode() & 0o7777, file.uid()), (999, 998, 0o2750, 4321));
}

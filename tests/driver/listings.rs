//! What the plugin reads: the sizes of pools and of all that is in them, and the files of a volume.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    time::{Duration, UNIX_EPOCH},
};

use homelab_api::driver::{FileKind, FileRow, PoolRow, SnapshotRow, TrashRow, VolumeRow};
use serde_json::from_value;

use crate::prelude::*;

#[tokio::test]
async fn everything_that_takes_space_is_listed_with_its_size_and_pool() {
    let driver = Driver::plain();
    let fill = async |request: Claim, mebibytes: usize| {
        let volume = driver.create(request).await.unwrap();
        fs::write(data(&volume).join("bulk"), vec![1; mebibytes << 20]).unwrap();
        volume
    };
    let source = fill(claim("source", "a/source"), 1).await;
    driver.snapshot("s", &source).await.unwrap();
    driver.delete(&fill(claim("kept", "a/kept").with("reclaimPolicy", "Retain"), 2).await).await.unwrap();
    fill(claim("replaced", "a/replaced"), 3).await;
    driver.create(claim("clone", "a/replaced").cloning(&source)).await.unwrap();
    driver.ask("snapshots restore a/source --claim a/waiting").unwrap();
    driver.delete(&fill(claim("deleted", "a/deleted"), 4).await).await.unwrap();

    let mebibytes = |used: Option<u64>, pool: &Option<_>| {
        assert_eq!(pool.as_ref(), Some(&driver.pool));
        used.unwrap() >> 20
    };
    let volumes: Vec<VolumeRow> = from_value(driver.rows("volumes").into()).unwrap();
    let volumes: Vec<_> =
        volumes.iter().map(|row| format!("{} {}", row.state, mebibytes(row.used, &row.pool))).collect();
    assert_eq!(volumes, ["unclaimed 2", "unknown 1", "aside 3", "unknown 1", "waiting 1"]);
    let [snapshot]: [SnapshotRow; 1] = from_value(driver.rows("snapshots list").into()).unwrap();
    let [deleted]: [TrashRow; 1] = from_value(driver.rows("trash list").into()).unwrap();
    assert_eq!((mebibytes(snapshot.used, &snapshot.pool), mebibytes(deleted.used, &deleted.pool)), (1, 4));
}

#[test]
fn a_pool_that_is_away_is_listed_with_the_reason() {
    let mut driver = Driver::prepare();
    driver.extra_args.push("--reserve=1Mi".into());
    driver.start();
    let command = format!("pools --pool {} --pool {}", driver.path("away").display(), driver.pool.display());
    let [away, present]: [PoolRow; 2] = from_value(driver.rows(&command).into()).unwrap();
    assert_has(&away.problem.unwrap(), "is not a pool");
    assert!(present.size > present.available && present.id.is_some(), "{present:?}");
    assert_eq!((present.path, present.reserve, present.problem), (driver.pool.clone(), Some(1 << 20), None));
    assert_has(&driver.ask(&command).unwrap(), "FREE");
}

#[tokio::test]
async fn files_are_listed_without_leaving_the_volume() {
    let driver = Driver::plain();
    let top = data(&driver.create(claim("r", "a/backups")).await.unwrap());
    let other = data(&with_note(&driver, claim("other", "a/other")).await);
    fs::create_dir_all(top.join("app/deeper")).unwrap();
    fs::write(top.join("app/1.dump"), "12345").unwrap();
    fs::File::open(top.join("app/1.dump")).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(86_400)).unwrap();
    fs::write(top.join("app/deeper").join(OsStr::from_bytes(b"\xff\x1b[2J")), "").unwrap();
    symlink(&other, top.join("link")).unwrap();
    run(Command::new("mkfifo").arg(top.join("pipe")));
    driver.create(claim("image", "a/image").image("raw").bytes(MIB)).await.unwrap();

    let names = |words: &str| column(&driver.rows(&format!("files --claim a/backups{words}")), "name");
    assert_eq!(names(""), ["app", "link", "pipe"]);
    assert_eq!(names(" --depth 2"), ["app", "app/1.dump", "app/deeper", "link", "pipe"]);
    assert_eq!(column(&driver.rows("files --claim a/backups"), "kind"), ["directory", "symlink", "other"]);
    let [dump, _]: [FileRow; 2] =
        from_value(driver.rows(&format!("files --path {} app", top.display())).into()).unwrap();
    let modified = Some("1970-01-02T00:00:00Z".into());
    assert_eq!(dump, FileRow { name: "1.dump".into(), kind: FileKind::File, size: Some(5), modified });
    assert_has(&driver.ask("files --claim a/backups app/deeper").unwrap(), r"\u{1b}[2J");

    for (words, cause) in [
        ("--claim a/backups ../other", "must be relative"),
        (&format!("--claim a/backups {}", other.display()), "must be relative"),
        ("--claim a/backups link", "symlink"),
        ("--claim a/backups pipe", "not a directory"),
        ("--claim a/backups nothing", "has no folder"),
        ("--claim a/image", "a raw block image"),
        (&format!("--path {}", driver.pool.join(".homelab").display()), "there is no volume"),
    ] {
        assert_has(&driver.ask(&format!("files {words}")).unwrap_err(), cause);
    }
}

//! `trash put`, without a cluster. Unit tests of the driver cover the questions that it asks a cluster.

use std::{process::Stdio, thread, time::Duration};

use crate::prelude::*;

/// Leaves kept data that no volume id holds.
async fn keep(driver: &Driver, request: Claim) -> Volume {
    let volume = driver.create(request.with("reclaimPolicy", "Retain")).await.unwrap();
    if data(&volume).is_dir() {
        fs::write(data(&volume).join("note"), "precious").unwrap();
    }
    driver.delete(&volume).await.unwrap();
    volume
}

fn put(driver: &Driver, path: &Path) -> Result<String, String> {
    driver.ask(&format!("trash put {}", path.display()))
}

#[tokio::test]
async fn kept_set_aside_and_waiting_data_go_to_the_trash_and_come_back() {
    let mut driver = Driver::plain();
    keep(&driver, claim("kept", "a/kept")).await;
    let source = with_note(&driver, claim("source", "a/source")).await;
    driver.import("a/waiting", &driver.export("--claim a/source").unwrap()).unwrap();
    with_note(&driver, claim("replaced", "a/replaced")).await;
    let clone = driver.create(claim("clone", "a/replaced").cloning(&source)).await.unwrap();

    assert_has(&driver.ask("trash put a/kept").unwrap(), "to the trash as");
    assert_has(&driver.ask("trash put a/replaced").unwrap_err(), "several places");
    put(&driver, Path::new(&clone.volume_context["setAside"])).unwrap();
    driver.stop(Signal::SIGKILL);
    driver.ask("trash put a/waiting").unwrap();
    driver.start();
    assert_eq!(column(&driver.rows("volumes"), "claim"), ["a/replaced", "a/source"]);
    assert_eq!(column(&driver.rows("trash list"), "claim"), ["a/kept", "a/replaced", "a/waiting"]);
    assert_eq!(leftovers(&driver, &["waiting"]), [""; 0]);

    for name in ["a/kept", "a/replaced", "a/waiting"] {
        driver.ask(&format!("trash restore {name}")).unwrap();
        assert_note(&data(&driver.create(claim(name, name)).await.unwrap()));
    }
}

#[tokio::test]
async fn what_may_be_claimed_or_is_not_the_drivers_stays() {
    let mut driver = Driver::plain();
    let claimed = with_note(&driver, claim("r", "a/claimed")).await;
    let (damaged, swapped) =
        (keep(&driver, claim("d", "a/damaged")).await, keep(&driver, claim("s", "a/swapped")).await);
    keep(&driver, claim("k", "a/kept")).await;
    fs::write(record_of(&driver, &damaged), "{").unwrap();
    fs::rename(data(&swapped), driver.pool.join("a/unrecorded")).unwrap();
    symlink(data(&claimed), data(&swapped)).unwrap();
    driver.extra_args.push("--keep-trash=0".into());
    driver.crash_and_restart();

    let before = tree::describe(&driver.pool.join("a"));
    for (path, cause) in [
        ("a/claimed", "cannot tell whether a claim still holds"),
        ("a/swapped", "symlink"),
        ("a/kept", "--keep-trash=0"),
        ("a/damaged", "no readable record"),
        ("a/unrecorded", "no readable record"),
        ("a/kept/note", "no readable record"),
        ("a/kept/..", "no readable record"),
        (".homelab", "no readable record"),
        ("", "no readable record"),
    ] {
        assert_has(&put(&driver, &driver.pool.join(path)).unwrap_err(), cause);
    }
    assert_has(&driver.ask("trash put kept").unwrap_err(), "expected NAMESPACE/NAME");
    assert_eq!((tree::describe(&driver.pool.join("a")), leftovers(&driver, &["trash"])), (before, vec![]));
}

#[tokio::test]
async fn of_an_adoption_and_a_put_at_once_exactly_one_gets_the_data() {
    let driver = Driver::plain();
    for number in 0..60 {
        let name = format!("a/v{number}");
        if number % 2 == 0 {
            keep(&driver, claim(&format!("kept{number}"), &name)).await;
        } else {
            driver.delete(&with_note(&driver, claim(&format!("deleted{number}"), &name)).await).await.unwrap();
            driver.ask(&format!("trash restore {name}")).unwrap();
        }
        let mut command = driver.cli(&format!("trash put {name}"));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        thread::sleep(Duration::from_micros(number * 300));
        let volume = driver.create(claim(&name, &name)).await.unwrap();
        let trashed = child.wait().unwrap().success();
        assert_ne!(data(&volume).join("note").exists(), trashed);
        assert!(record_of(&driver, &volume).exists() && !driver.condition(&volume).await.unwrap().abnormal);
        assert_eq!(column(&driver.rows("trash list"), "claim").contains(&name), trashed);
    }
}

#[tokio::test]
async fn the_driver_and_a_put_wait_for_each_other() {
    let driver = Driver::plain();
    let (volume, kept) = (with_note(&driver, claim("r", "a/b")).await, keep(&driver, claim("k", "a/kept")).await);
    let (records, moment) = (fs::File::open(driver.pool.join(".homelab/volumes")).unwrap(), Duration::from_millis(300));
    let (mounted, deleted) = (with_note(&driver, claim("m", "a/m")).await, with_note(&driver, claim("d", "a/d")).await);

    // The test takes the command's side of the lock, and then the driver's.
    records.lock().unwrap();
    let finished = tokio::select! {
        _ = driver.create(claim("new", "a/new")) => "CreateVolume",
        _ = driver.snapshot("s", &volume) => "CreateSnapshot",
        _ = driver.publish(&mounted, "no/such/target") => "NodePublishVolume",
        _ = driver.delete(&deleted) => "DeleteVolume",
        () = tokio::time::sleep(moment) => "none",
    };
    assert_eq!(finished, "none");
    records.lock_shared().unwrap();
    let mut child = driver.cli("trash put a/kept").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    thread::sleep(moment);
    assert!(child.try_wait().unwrap().is_none() && data(&kept).exists());
    records.unlock().unwrap();
    assert!(child.wait().unwrap().success() && !data(&kept).exists());
}

#[tokio::test]
async fn a_put_that_is_killed_leaves_the_data_in_its_place_or_in_the_trash() {
    let mut driver = Driver::plain();
    for number in 0..40 {
        let name = format!("a/v{number}");
        let kept = data(&keep(&driver, claim(&format!("kept{number}"), &name)).await);
        let mut child = driver.cli(&format!("trash put {name}")).stdout(Stdio::null()).spawn().unwrap();
        thread::sleep(Duration::from_micros(number * 400));
        child.kill().and_then(|()| child.wait()).unwrap();
        if number % 4 == 0 {
            driver.crash_and_restart();
        }
        assert_ne!(kept.exists(), driver.ask(&format!("trash restore {name}")).is_ok());
        assert_note(&data(&driver.create(claim(&name, &name)).await.unwrap()));
    }
}

#[tokio::test]
async fn a_put_that_was_cut_short_is_finished_by_the_next() {
    let mut driver = Driver::plain();
    let volume = keep(&driver, claim("r", "a/b")).await;
    let record = fs::read(record_of(&driver, &volume)).unwrap();
    // The first crash comes before the rename, and the second after it.
    fs::create_dir(driver.pool.join(".homelab/trash")).unwrap();
    fs::write(driver.pool.join(".homelab/trash/1-00000001.json"), &record).unwrap();
    put(&driver, &data(&volume)).unwrap();
    fs::write(record_of(&driver, &volume), &record).unwrap();
    driver.crash_and_restart();
    assert_has(&put(&driver, &data(&volume)).unwrap(), "only its record was removed");
    assert_eq!((leftovers(&driver, &["volumes"]).len(), leftovers(&driver, &["trash"]).len()), (0, 2));
    driver.ask("trash restore a/b").unwrap();
    assert_note(&data(&driver.create(claim("again", "a/b")).await.unwrap()));
}

#[tokio::test]
async fn waiting_data_that_a_dead_driver_gave_to_a_claim_stays() {
    let mut driver = Driver::plain();
    driver.delete(&with_note(&driver, claim("first", "a/b")).await).await.unwrap();
    driver.ask("trash restore a/b").unwrap();
    let waiting = Path::new(&column(&driver.rows("volumes"), "path")[0]).to_owned();
    let note = fs::read(waiting.with_extension("json")).unwrap();
    let volume = driver.create(claim("second", "a/b")).await.unwrap();
    driver.stop(Signal::SIGKILL);
    fs::rename(data(&volume), &waiting).unwrap();
    fs::write(waiting.with_extension("json"), note).unwrap();
    assert_has(&put(&driver, &waiting).unwrap_err(), "has adopted it");
    driver.start();
    assert_note(&data(&volume));
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn data_that_is_mounted_or_holds_a_mount_stays() {
    let (driver, _disk) = Driver::on_disk();
    let (kept, outside) = (data(&keep(&driver, claim("r", "a/b")).await), driver.path("outside"));
    [&outside, &kept.join("inner")].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    for (source, point, cause) in
        [(&kept, &outside, "is still mounted"), (&outside, &kept.join("inner"), "holds the mount")]
    {
        run(Command::new("mount").arg("--bind").args([source, point]));
        assert_has(&put(&driver, &kept).unwrap_err(), cause);
        assert_eq!(column(&driver.rows("files --claim a/b --depth 2"), "name"), ["inner", "note"]);
        run(Command::new("umount").arg(point));
    }
    let image = data(&keep(&driver, claim("image", "a/image").image("raw").bytes(MIB)).await);
    let device = run(Command::new("losetup").args(["--find", "--show"]).arg(&image));
    assert_has(&put(&driver, &image).unwrap_err(), "is still attached");
    run(Command::new("losetup").args(["--detach", device.trim()]));
    eventually(|| put(&driver, &image));
    put(&driver, &kept).unwrap();
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn it_works_on_a_completely_full_pool() {
    for format in [Format::Ext4, Format::Xfs, Format::Btrfs] {
        let (driver, _disk) = Driver::on(format, 320, &["--purge-trash-when-short=false", "--reserve=10Mi"]);
        let kept = data(&keep(&driver, claim("r", "a/b")).await);
        disk::fill(&kept);
        put(&driver, &kept).unwrap_or_else(|error| panic!("{format:?}: {error}"));
        driver.ask("trash restore a/b").unwrap();
        driver.ask("trash put a/b").unwrap();
        purge(&driver);
        assert!(disk::available(&driver.pool) > 100 * MIB, "{format:?}");
    }
}

//! `volumes`, `snapshots` and `take-in`, beside a running driver.

use crate::prelude::*;

#[tokio::test]
#[ignore = "needs root: make test"]
async fn volumes_lists_each_state_and_changes_nothing() {
    let (driver, _disk) = Driver::on_disk();
    let make = async |name: &str| with_note(&driver, claim(name, &format!("a/{name}"))).await;
    let mounted = make("mounted").await;
    fs::write(driver.publish(&mounted, "target").await.unwrap().join("bulk"), vec![1; 2 << 20]).unwrap();
    driver.delete(&with_note(&driver, claim("kept", "a/kept").with("reclaimPolicy", "Retain")).await).await.unwrap();
    fs::remove_dir_all(data(&make("missing").await)).unwrap();
    driver.delete(&make("waiting").await).await.unwrap();
    driver.ask("trash restore a/waiting").unwrap();
    make("replaced").await;
    driver.create(claim("clone", "a/replaced").cloning(&mounted)).await.unwrap();
    fs::write(record_of(&driver, &make("damaged").await), "{").unwrap();
    await_removals(&driver);

    let (before, rows) = (tree::describe(&driver.pool), driver.rows("volumes"));
    assert_eq!(column(&rows, "state"), ["damaged", "unclaimed", "missing", "mounted", "unknown", "aside", "waiting"]);
    assert_eq!((rows[3]["used"].as_i64().unwrap() / MIB, &rows[3]["capacity"]), (2, &GIB.into()));
    assert_eq!([&rows[3]["claim"], &rows[3]["id"]], ["a/mounted", &mounted.volume_id]);
    let table = driver.ask("volumes").unwrap();
    let line = table.lines().find(|line| line.starts_with("a/mounted")).unwrap();
    let cells = ["a/mounted", "mounted", "directory", "1Gi", "2Mi", &mounted.volume_context["path"]];
    assert_eq!(line.split_whitespace().collect::<Vec<_>>(), cells);
    assert_has(&table, "is damaged");
    assert_eq!(tree::describe(&driver.pool), before);
}

#[tokio::test]
async fn an_earlier_provisioners_data_is_listed_and_can_be_exported() {
    let driver = Driver::plain();
    let volume = with_note(&driver, claim("r", "a/b").at(&driver.pool.join("home"))).await;
    for folder in [driver.pool.join("photos/library"), driver.pool.join("home/a/old"), data(&volume).join("x/y")] {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("note"), "precious").unwrap();
    }
    fs::create_dir(driver.pool.join("photos/empty")).unwrap();
    let rows = driver.rows("volumes");
    assert_eq!(column(&rows, "claim"), ["a/b", "a/old", "photos/library"]);
    assert_eq!(column(&rows, "state"), ["unknown", "unrecorded", "unrecorded"]);
    driver.import("a/copy", &driver.export("--claim photos/library").unwrap()).unwrap();
    assert_note(&data(&driver.create(claim("copy", "a/copy")).await.unwrap()));
}

#[test]
fn no_command_makes_a_pool() {
    let driver = Driver::prepare();
    for command in ["volumes", "trash list", "snapshots list", "import --claim a/b", "export --claim a/b"] {
        assert_has(&driver.ask(command).unwrap_err(), "is not a pool");
    }
    assert_eq!(entries(&driver.pool), [""; 0]);
}

#[tokio::test]
async fn snapshots_are_listed_restored_and_deleted_by_their_claim() {
    let driver = Driver::plain();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    let empty = driver.snapshot("empty", &volume).await.unwrap();
    fs::write(data(&volume).join("note"), "precious").unwrap();
    let full = driver.snapshot("full", &volume).await.unwrap();
    let other = driver.snapshot("other", &driver.create(claim("other", "a/other")).await.unwrap()).await.unwrap();
    driver.delete(&volume).await.unwrap();
    assert_eq!(column(&driver.rows("snapshots list a/b"), "id"), [&*empty.snapshot_id, &full.snapshot_id]);
    assert_has(&driver.ask("snapshots list").unwrap(), "a/other");

    driver.ask("snapshots restore a/b").unwrap();
    driver.ask(&format!("snapshots restore {} --claim a/empty", empty.snapshot_id)).unwrap();
    assert_has(&driver.ask("snapshots delete a/b").unwrap_err(), "add --all");
    driver.ask("snapshots delete a/b --all").unwrap();
    assert_eq!(driver.snapshots().await, [other]);
    driver.delete_snapshot(&full).await.unwrap();
    assert_has(&driver.ask("snapshots restore a/b").unwrap_err(), "there is no snapshot of a/b");

    assert_note(&data(&driver.create(claim("again", "a/b")).await.unwrap()));
    assert_eq!(entries(&data(&driver.create(claim("empty", "a/empty")).await.unwrap())), [""; 0]);
    assert_eq!(leftovers(&driver, &["staging", "waiting", "deleting"]), [""; 0]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn what_commands_bring_back_mounts_and_has_its_limit() {
    for (format, image) in [(Format::Btrfs, None), (Format::Xfs, Some("ext4")), (Format::Btrfs, Some("ext4"))] {
        brings_back(Backend {
            pool: format,
            image,
            limit: if image.is_some() { "image size" } else { "btrfs qgroup" },
        })
        .await;
    }
}

pub async fn brings_back(backend: Backend) {
    let (driver, _disk) = backend.start();
    let volume = driver.create(backend.claim("r", "a/b")).await.unwrap();
    fs::write(driver.publish(&volume, "target").await.unwrap().join("note"), "precious").unwrap();
    driver.snapshot("s", &volume).await.unwrap();
    assert_has(&driver.ask("snapshots restore a/b").unwrap_err(), "a/b is in use");
    driver.ask("snapshots restore a/b --claim a/restored").unwrap();
    driver.import("a/imported", &driver.export("--snapshot a/b").unwrap()).unwrap();
    driver.unpublish(&volume, "target").await.unwrap();
    driver.delete(&volume).await.unwrap();
    driver.ask("trash restore a/b").unwrap();
    for name in ["a/b", "a/restored", "a/imported"] {
        let volume = driver.create(backend.claim(name, name)).await.unwrap();
        assert_eq!(volume.volume_context["sizeLimit"], backend.limit);
        let path = driver.publish(&volume, "target").await.unwrap();
        assert_note(&path);
        write_as_pod(&path.join("bulk"), backend.mebibytes() + 8).unwrap_err();
        driver.unpublish(&volume, "target").await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn take_in_moves_or_copies_once_however_often_it_is_run() {
    let (driver, _disk) = Driver::on_disk();
    for (name, from, verb) in
        [("moved", driver.pool.join("old/pvc-1"), "Moved"), ("copied", driver.path("old"), "Copied")]
    {
        tree::plant(&from);
        let original = tree::describe(&from);
        let take_in = || driver.ask(&format!("take-in --from {} --claim a/{name}", from.display())).unwrap();
        assert_has(&take_in(), verb);
        assert_has(&take_in(), "already taken in");
        let volume = driver.create(claim(name, &format!("a/{name}"))).await.unwrap();
        assert_has(&take_in(), "already taken in");
        assert_eq!(from.exists().then(|| tree::describe(&from)).as_ref(), (name == "copied").then_some(&original));
        // As kubelet does for a pod that still names the old path.
        fs::create_dir_all(&from).unwrap();
        assert_has(&take_in(), "already taken in");

        // The driver did not make it, so it never deletes it.
        driver.delete(&volume).await.unwrap();
        assert_eq!(tree::describe(&data(&volume)), original);
    }
    assert_eq!(leftovers(&driver, &["staging"]), [""; 0]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn take_in_refuses_what_is_in_use_or_the_drivers_or_too_large() {
    let (driver, _disk) = Driver::on_disk();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    let (used, large) = (driver.path("used"), driver.path("large"));
    for folder in [&used, &large, &driver.path("pod"), &data(&volume).join("inner")] {
        fs::create_dir(folder).unwrap();
    }
    run(Command::new("mount").arg("--bind").arg(&used).arg(driver.path("pod")));
    fs::write(large.join("bulk"), vec![1; 40 << 20]).unwrap();
    disk::take_all_but(&driver.pool, 30 * MIB);
    for (from, cause) in [
        (used, "is in use"),
        (large, "the copy needs 40Mi"),
        (driver.path("nothing"), "does not exist"),
        (driver.path(""), "holds pool"),
        (driver.pool.join(".homelab/volumes"), "reserved"),
        (driver.pool.join("a"), "the volume at"),
        (data(&volume).join("inner"), "the volume at"),
    ] {
        assert_has(&driver.ask(&format!("take-in --from {} --claim c/d", from.display())).unwrap_err(), cause);
    }
    assert_eq!(leftovers(&driver, &["staging", "waiting"]), [""; 0]);
    assert_note(&data(&volume));
}

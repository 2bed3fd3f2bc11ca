//! Trees that are deep, wide or full of links, for a driver that may open few files.

use crate::prelude::*;

/// The same command, under a hard limit on open files.
fn limited(command: &Command) -> Command {
    let mut limited = Command::new("prlimit");
    limited.arg("--nofile=400").arg(command.get_program()).args(command.get_args());
    limited.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited
}

fn start() -> (Driver, disk::Disk) {
    let (mut driver, disk) = Driver::on(Format::Ext4, 512, &[]);
    driver.stop(Signal::SIGTERM);
    driver.start_as(&mut limited(&driver.command()));
    (driver, disk)
}

/// Makes a tree 600 folders deep. Each level has further entries, so that a walk must come back to it.
fn plant_deep(top: &Path) {
    let mut folder = top.to_owned();
    for level in 0..600 {
        let siblings = if level < 12 { 60 } else { 1 };
        (0..siblings).for_each(|number| fs::create_dir_all(folder.join(format!("s{number}"))).unwrap());
        fs::write(folder.join("z"), level.to_string()).unwrap();
        folder.push("d");
    }
    fs::create_dir(&folder).unwrap();
    fs::hard_link(folder.with_file_name("z"), top.join("link")).unwrap();
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_deep_tree_is_counted_copied_exported_imported_taken_in_and_removed() {
    let (driver, _disk) = start();
    let ask = |words: &str, input: &[u8]| pipe(&mut limited(&driver.cli(words)), input).unwrap();
    let volume = driver.create(claim("r", "a/b")).await.unwrap();
    plant_deep(&driver.publish(&volume, "target").await.unwrap());
    let original = tree::describe(&data(&volume));
    let count = || block_on(async { driver.stats(&volume, "target").await.usage[1].used });
    // The two names of the linked file count once.
    let counted = || becomes(original.len() as i64 - 1, count);
    std::thread::scope(|scope| scope.spawn(counted).join().unwrap());

    let snapshot = driver.snapshot("s", &volume).await.unwrap();
    let restored = driver.create(claim("restored", "a/restored").restoring(&snapshot)).await.unwrap();
    ask("import --claim a/imported", &ask("export --claim a/b", b""));
    let imported = driver.create(claim("imported", "a/imported")).await.unwrap();
    let outside = driver.path("outside");
    run(Command::new("cp").arg("-a").arg(data(&volume)).arg(&outside));
    ask(&format!("take-in --from {} --claim a/taken", outside.display()), b"");
    run(Command::new("rm").arg("-r").arg(&outside));
    let taken = driver.create(claim("taken", "a/taken")).await.unwrap();
    for copy in [&restored, &imported, &taken] {
        assert!(tree::describe(&data(copy)) == original, "{} differs", data(copy).display());
    }

    driver.delete_snapshot(&snapshot).await.unwrap();
    await_removals(&driver);
    driver.delete(&restored).await.unwrap();
    ask("trash purge --all", b"");
    assert_eq!(leftovers(&driver, &["trash", "deleting", "incoming"]), [""; 0]);
}

#[tokio::test]
#[ignore = "needs root: make test"]
async fn a_file_with_as_many_names_as_ext4_allows_is_copied() {
    let (driver, _disk) = start();
    let volume = with_note(&driver, claim("r", "a/b")).await;
    let folder = data(&volume);
    (1..65_000).for_each(|number| fs::hard_link(folder.join("note"), folder.join(number.to_string())).unwrap());
    assert!(fs::hard_link(folder.join("note"), folder.join("one-too-many")).is_err());
    let clone = data(&driver.create(claim("clone", "a/clone").cloning(&volume)).await.unwrap());
    assert_note(&clone);
    assert_eq!((fs::metadata(clone.join("note")).unwrap().nlink(), entries(&clone).len()), (65_000, 65_000));
}

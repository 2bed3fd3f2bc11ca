//! A node whose clock is wrong, as after a boot without a battery.

use crate::prelude::*;

/// Gives a command a wall clock that is off by `offset`, such as `-10d`.
fn shift<'a>(command: &'a mut Command, offset: &str) -> &'a mut Command {
    // The program `faketime` would start the driver as its child, out of reach of the test's signals.
    let library = run(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]));
    command.envs([("LD_PRELOAD", &*library), ("FAKETIME", offset), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")])
}

fn restart(driver: &mut Driver, offset: &str) {
    driver.stop(Signal::SIGKILL);
    driver.start_as(shift(&mut driver.command(), offset));
}

#[tokio::test]
#[ignore = "needs the tools: make test"]
async fn a_clock_that_jumps_neither_purges_the_trash_nor_keeps_it_for_ever() {
    let mut driver = Driver::plain();
    for (offset, name) in [("-10d", "a/behind"), ("+0", "a/right"), ("+400d", "a/ahead")] {
        restart(&mut driver, offset);
        discard(&driver, name, 0).await;
    }
    await_maintenance(&driver);
    assert_eq!(trashed(&driver), ["a/behind", "a/right", "a/ahead"]);

    // The time that has been counted is saved, so that restarts do not keep an entry young.
    driver.extra_args.push("--keep-trash=1m".into());
    restart(&mut driver, "-10d");
    let saved = || fs::read(driver.pool.join(".homelab/trash-ages.json")).unwrap_or_default();
    let age = |id: &str| serde_json::from_slice::<serde_json::Value>(&saved()).ok()?["seconds"][id].as_u64();
    let ids = column(&driver.rows("trash list"), "id");
    becomes(true, || ids.iter().all(|id| age(id) >= Some(2)));
    driver.extra_args.pop();
    driver.extra_args.push("--keep-trash=2s".into());
    restart(&mut driver, "-10d");
    becomes([""; 0], || trashed(&driver));
}

#[tokio::test]
#[ignore = "needs the tools: make test"]
async fn the_newest_entry_and_snapshot_are_the_last_that_were_made() {
    let mut driver = Driver::plain();
    let offsets = ["+400d", "+0", "-10d", "-20d"];
    for offset in offsets {
        restart(&mut driver, offset);
        let is_kept = offset == "-20d";
        let request = claim(offset, "a/b").with("reclaimPolicy", if is_kept { "Retain" } else { "Delete" });
        let volume = driver.create(request).await.unwrap();
        fs::write(data(&volume).join(offset), "").unwrap();
        driver.snapshot(offset, &volume).await.unwrap();
        driver.delete(&volume).await.unwrap();
        if is_kept {
            run(shift(&mut driver.cli("trash put a/b"), offset));
        }
    }
    // The listings still show what the clock said.
    for (listing, time) in [("trash list", "deleted"), ("snapshots list", "created")] {
        let times = column(&driver.rows(listing), time);
        assert!(times.len() == 4 && times.is_sorted_by(|earlier, later| earlier > later), "{times:?}");
    }
    driver.ask("snapshots restore a/b --claim a/snapshot").unwrap();
    assert_eq!(entries(&data(&driver.create(claim("s", "a/snapshot")).await.unwrap())), ["-20d"]);
    for (number, offset) in offsets.into_iter().rev().enumerate() {
        let name = format!("a/v{number}");
        driver.ask(&format!("trash restore a/b --claim {name}")).unwrap();
        assert_eq!(entries(&data(&driver.create(claim(&name, &name)).await.unwrap())), [offset]);
    }
}

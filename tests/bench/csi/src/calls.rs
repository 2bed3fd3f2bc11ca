//! Mounting a volume, and deleting one with many files.

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::Result;
use nix::mount::{MsFlags, mount, umount};

use crate::{
    copies::plant,
    driver::{Driver, Ours},
    report::{Samples, at_least, figure},
};

pub async fn run(ours: &Ours, peers: &[Driver]) -> Result<()> {
    let drivers: Vec<_> = [&ours.driver].into_iter().chain(peers).collect();
    let (pod, bare) = (ours.path("pod"), ours.path("floor"));
    fs::create_dir(&bare)?;

    let (mut floor, mut samples) = (Samples::default(), vec![Samples::default(); drivers.len()]);
    let mut volumes = Vec::new();
    for driver in &drivers {
        volumes.push(driver.create("mounted").await?);
    }
    for _ in 0..200 {
        floor.time(bind_and_undo(&ours.driver, &bare, &pod.join("bound"))).await?;
        for ((driver, volume), samples) in drivers.iter().zip(&volumes).zip(&mut samples) {
            samples.time(async { driver.mount(volume, &pod).await.and(driver.unmount(volume, &pod).await) }).await?;
        }
    }
    for (driver, volume) in drivers.iter().zip(&volumes) {
        driver.delete(volume).await?;
    }
    println!("Stage, publish and undo both");
    compare("floor: a bind mount, undone, and two calls", &floor, &drivers, &samples, 20.0);

    let (mut floor, mut samples) = (Samples::default(), vec![Samples::default(); drivers.len()]);
    for round in 0..5 {
        let name = format!("full-{round}");
        plant(&bare.join(&name), 20_000, 4096)?;
        ours.sync()?;
        floor.time(rename(&bare, &name)).await?;
        for (driver, samples) in drivers.iter().zip(&mut samples) {
            let volume = driver.create(&name).await?;
            plant(&driver.mount(&volume, &pod).await?, 20_000, 4096)?;
            driver.unmount(&volume, &pod).await?;
            ours.sync()?;
            samples.time(driver.delete(&volume)).await?;
        }
    }
    println!("Delete 20,000 files, until the call returns");
    compare("floor: rename, fsync", &floor, &drivers, &samples, 200.0);
    Ok(())
}

async fn bind_and_undo(driver: &Driver, source: &Path, target: &Path) -> Result<()> {
    driver.probe().await?;
    fs::create_dir(target)?;
    mount(Some(source), target, None::<&str>, MsFlags::MS_BIND, None::<&str>)?;
    driver.probe().await?;
    umount(target)?;
    Ok(fs::remove_dir(target)?)
}

async fn rename(folder: &Path, name: &str) -> Result<()> {
    fs::rename(folder.join(name), folder.join(format!("{name}-deleted")))?;
    Ok(File::open(folder)?.sync_all()?)
}

/// Ours is the first driver.
fn compare(what: &str, floor: &Samples, drivers: &[&Driver], samples: &[Samples], target: f64) {
    figure(what, floor.median(), "ms");
    figure(&drivers[0].name, samples[0].median(), "ms");
    figure("  against the floor", samples[0].median() / floor.median(), "x");
    for (peer, theirs) in drivers.iter().zip(samples).skip(1) {
        figure(&peer.name, theirs.median(), "ms");
        at_least("  against homelab-csi", theirs.median() / samples[0].median(), "x", target);
    }
}

//! CreateVolume, memory and start-up, as a pool fills with volumes.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use anyhow::Result;
use rustix::fs::{Advice, fadvise};

use crate::{
    driver::{Driver, Ours},
    report::{Samples, at_most, figure},
};

const WINDOW: usize = 200;
/// Peers stop here, since one that rewrites all its state for each call would take many minutes more.
const SOME: usize = 2_000;
const MANY: usize = 20_000;

/// The least that makes a directory in `parent` and its record in `folder` durable.
async fn floor(parent: &Path, folder: &Path, name: &str) -> Result<()> {
    fs::create_dir(parent.join(name))?;
    if parent != folder {
        File::open(parent)?.sync_all()?;
    }
    let mut file = File::create(folder.join("draft"))?;
    file.write_all(&[b'x'; 400])?;
    file.sync_all()?;
    fs::rename(folder.join("draft"), folder.join(format!("{name}.json")))?;
    Ok(File::open(folder)?.sync_all()?)
}

pub async fn run(ours: &mut Ours, peers: &[Driver]) -> Result<()> {
    memory("idle", &ours.driver, peers, 10.0)?;
    let (folders, mut made, mut first) = (["floor", "data", "records"].map(|name| ours.path(name)), Vec::new(), None);
    folders.iter().try_for_each(fs::create_dir)?;
    let [bare, data, records] = &folders;
    for (start, end) in [(0, WINDOW), (WINDOW, SOME), (SOME, MANY)] {
        let peers = if end <= SOME { peers } else { &[] };
        let [mut floors, mut apart, mut idle, mut own] = <[Samples; 4]>::default();
        let mut theirs = vec![Samples::default(); peers.len()];
        for number in start..end {
            if number + WINDOW == end {
                ours.sync()?;
                theirs
                    .iter_mut()
                    .chain([&mut floors, &mut apart, &mut idle, &mut own])
                    .for_each(|samples| samples.0.clear());
            }
            let name = format!("volume-{number:010}");
            floors.time(floor(bare, bare, &name)).await?;
            apart.time(floor(data, records, &name)).await?;
            idle.time(ours.driver.probe()).await?;
            own.time(ours.driver.create(&name)).await?;
            for (peer, samples) in peers.iter().zip(&mut theirs) {
                made.push((peer, samples.time(peer.create(&name)).await?));
            }
        }
        println!("CreateVolume, the {WINDOW} up to volume {end}");
        figure("floor: mkdir, write, fsync, rename, fsync", floors.median(), "ms");
        figure("the same in two folders, with a third fsync", apart.median(), "ms");
        figure("a call that does nothing", idle.median(), "ms");
        peers.iter().zip(&theirs).for_each(|(peer, samples)| figure(&peer.name, samples.median(), "ms"));
        figure(&ours.driver.name, own.median(), "ms");
        at_most("  against the floor", own.median() / floors.median(), "x", 1.5);
        match first {
            Some(first) => at_most("  against its first 200", own.median() / first, "x", 1.2),
            None => first = Some(own.median()),
        }
        if end == SOME {
            memory("with 2,000 volumes", &ours.driver, peers, 16.0)?;
        }
    }
    for (peer, volume) in made {
        peer.delete(&volume).await?;
    }
    start_up(ours).await
}

fn memory(when: &str, ours: &Driver, peers: &[Driver], target: f64) -> Result<()> {
    println!("Resident memory without a cluster, {when}");
    peers.iter().try_for_each(|peer| peer.resident().map(|size| figure(&peer.name, size, "MiB")))?;
    ours.resident().map(|size| at_most(&ours.name, size, "MiB", target))
}

async fn start_up(ours: &mut Ours) -> Result<()> {
    println!("From its start to its first answer, with {MANY} volumes");
    for (what, cold) in [("records in the page cache", false), ("only their inodes cached", true)] {
        let mut samples = Samples::default();
        for _ in 0..5 {
            ours.stop();
            for record in fs::read_dir(ours.path("pool/.homelab/volumes"))?.filter(|_| cold) {
                fadvise(File::open(record?.path())?, 0, None, Advice::DontNeed)?;
            }
            samples.time(ours.start_again()).await?;
        }
        at_most(what, samples.median(), "ms", 1000.0);
    }
    ours.driver.resident().map(|size| figure("resident memory", size, "MiB"))
}

//! fio inside a volume, against the bare pool.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    driver::Ours,
    report::{Samples, at_least, figure},
};

const SEQUENTIAL: &str = "--direct=1 --ioengine=libaio --iodepth=8 --bs=1M";
const RANDOM: &str = "--direct=1 --ioengine=libaio --iodepth=32 --bs=4k";
/// A name, fio's `--rw`, and its other options.
const JOBS: [(&str, &str, &str); 5] = [
    ("1 MiB sequential writes", "write", SEQUENTIAL),
    ("1 MiB sequential reads", "read", SEQUENTIAL),
    ("4 KiB random writes", "randwrite", RANDOM),
    ("4 KiB random reads", "randread", RANDOM),
    ("4 KiB writes, each with fsync", "write", "--bs=4k --fsync=1"),
];

/// Operations a second.
fn fio(folder: &Path, pattern: &str, options: &str) -> Result<f64> {
    let mut command = Command::new("fio");
    command.args(["--name=bench", "--size=512M", "--output-format=json", &format!("--rw={pattern}")]);
    let output = command.args(options.split(' ')).current_dir(folder).output().context("cannot run fio")?;
    ensure!(output.status.success(), "fio failed: {}", String::from_utf8_lossy(&output.stderr));
    let result: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    result["jobs"][0][pattern.trim_start_matches("rand")]["iops"].as_f64().context("fio gave no figure")
}

pub async fn run(ours: &Ours) -> Result<()> {
    let (mut places, mut mounted) = (vec![("the bare pool".to_owned(), ours.path("bare"))], Vec::new());
    fs::create_dir(ours.path("bare"))?;
    for (backend, fs_type) in [("directory", ""), ("image", "ext4"), ("image", "xfs")] {
        let name = format!("{fs_type} {backend}").trim().to_owned();
        let (volume, pod) = (ours.driver.create_as(&name, backend, fs_type).await?, ours.path(&name));
        fs::create_dir(&pod)?;
        places.push((name, ours.driver.mount(&volume, &pod).await?));
        mounted.push((volume, pod));
    }
    let measured = measure(ours, &places);
    for (volume, pod) in mounted {
        ours.driver.unmount(&volume, &pod).await?;
    }
    measured
}

fn measure(ours: &Ours, places: &[(String, std::path::PathBuf)]) -> Result<()> {
    // Once through, so that no job reads holes or pays for allocation.
    places.iter().try_for_each(|(_, folder)| fio(folder, "write", SEQUENTIAL).map(drop))?;
    for (what, pattern, options) in JOBS {
        let mut samples = vec![Samples::default(); places.len()];
        for _ in 0..5 {
            for ((_, folder), samples) in places.iter().zip(&mut samples) {
                ours.sync()?;
                samples.0.push(fio(folder, pattern, &format!("{options} --time_based --runtime=1"))?);
            }
        }
        println!("fio, {what}");
        figure(&places[0].0, samples[0].median(), "a sec");
        for ((name, _), own) in places.iter().zip(&samples).skip(1) {
            match own.median() / samples[0].median() {
                ratio if options == SEQUENTIAL && name.ends_with("image") => at_least(name, ratio, "x", 0.8),
                // Equal, as far as five short runs can tell.
                ratio if name == "directory" => at_least(name, ratio, "x", 0.9),
                ratio => figure(name, ratio, "x"),
            }
        }
    }
    Ok(())
}

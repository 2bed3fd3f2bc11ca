//! From a new claim and pod to Running.

use std::time::Duration;

use homelab_tests::lab::{claim, idle_pod};
use serde_json::{Value, json};

use crate::{api::Space, median, report};

/// `None` is the floor: an emptyDir.
fn manifests(class: Option<&String>, image: &str, name: &str) -> Vec<Value> {
    let mut pod = idle_pod(name, image, Some(name));
    if class.is_none() {
        pod["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    }
    class.map(|class| claim(name, class, "64Mi")).into_iter().chain([pod]).collect()
}

pub async fn run(classes: &[String], image: &str) {
    let space = Space::create(&format!("bench-{}", std::process::id())).await;
    let contenders: Vec<_> = [None].into_iter().chain(classes.iter().map(Some)).collect();
    for (what, count, rounds, target) in [("Claim and pod", 1, 11, 1.4), ("20 claims and pods", 20, 5, 1.2)] {
        let mut times = vec![Vec::new(); contenders.len()];
        // In turns, so that a busy minute costs each the same.
        for round in 0..rounds {
            for (index, class) in contenders.iter().enumerate() {
                let names = (0..count).map(|number| format!("of{count}-{round}-{index}-{number}"));
                let all: Vec<_> = names.flat_map(|name| manifests(*class, image, &name)).collect();
                times[index].push(space.time(&all).await);
                space.delete(&all).await;
                // Lets the volumes go, and keeps the starts from falling in step with kubelet's one-second loop.
                tokio::time::sleep(Duration::from_millis(150 * count + fastrand::u64(..1000))).await;
            }
        }
        let medians: Vec<_> = times.into_iter().map(median).collect();
        for (class, time) in classes.iter().zip(&medians[1..]) {
            report(
                &format!("{what}, {class}: {time:.2} s, emptyDir {:.2} s", medians[0]),
                time / medians[0],
                "x",
                target,
            );
        }
    }
    space.remove().await;
}

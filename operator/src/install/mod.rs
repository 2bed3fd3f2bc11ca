//! Installing other projects' Helm charts through Flux.

mod releases;
mod repository;
mod values;

use std::collections::BTreeMap;

use kube::api::DynamicObject;
pub use releases::{CERT_MANAGER_NAMESPACE, Release, releases};
pub use repository::Repository;
pub use values::overridden;

use crate::runtime::{Outcome, Pass, readiness};

/// Applies a release, and ends as its Ready condition says. `versions` remembers the version of each release, so that
/// one which is deleted comes back as it was.
pub async fn keep(pass: &Pass, release: &Release<'_>, versions: &mut BTreeMap<String, String>) -> Outcome {
    pass.ensure_namespace(release.namespace).await?;
    let (address, live) = (release.address(), pass.read(&release.address()).await?);
    let remembered = |name: &str| versions.get(name).map(String::as_str);
    let installed = live.as_ref().and_then(chart_version).or(remembered(release.name));
    let version =
        release.asked.or(installed).or(release.after.and_then(remembered)).unwrap_or(release.current).to_owned();
    let applied = pass.apply(&release.child(&version)).await;
    // The version is remembered even if the release is not ours, because the releases that depend on it must match.
    if live.is_some() || applied.is_ok() {
        versions.insert(release.name.into(), version);
    }
    readiness(&address, &applied?)
}

/// The chart version that a HelmRelease asks for.
pub fn chart_version(release: &DynamicObject) -> Option<&str> {
    release.data["spec"]["chart"]["spec"]["version"].as_str()
}

/// The newest chart version that Flux got running. A release's history also lists the attempts that failed.
pub fn deployed_version(release: &DynamicObject) -> Option<&str> {
    let mut history = release.data["status"]["history"].as_array()?.iter();
    history.find(|entry| entry["status"] == "deployed" || entry["status"] == "superseded")?["chartVersion"].as_str()
}

//! Bootstrap: cert-manager, Istio and an issuer, installed through Flux.
//!
//! It is a kind so that it has a status and Events like everything else. Its children are in other namespaces, so
//! deleting it uninstalls nothing.

mod plan;
mod types;

use std::collections::BTreeSet;

use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams},
};
pub use plan::AUTHENTIK;
use serde_json::json;
use types::Facts;
pub use types::{Bootstrap, BootstrapSpec};

use self::plan::Release;
use crate::{
    cli::Settings,
    frame::{Halt, Kind, MANAGER, Outcome, Pass, Progress, crd::Naming, readiness, root_cause},
    types::ObjectName,
};

/// Holds the Flux objects, and the gateway's pods.
pub const NAMESPACE: &str = "homelab";
/// The value of the `istio` label on the gateway's pods.
pub const GATEWAY_LABEL: &str = "homelab-istio-gateway";

fn object_name() -> ObjectName {
    ObjectName::new("kube-system", "homelab")
}

/// The chart version that a HelmRelease asks for.
pub fn chart_version(release: &DynamicObject) -> Option<&str> {
    release.data["spec"]["chart"]["spec"]["version"].as_str()
}

/// Keeps the one Bootstrap object as the flags describe it. Never returns.
pub async fn keep_object(client: Client, settings: Settings) {
    let name = object_name();
    let api = Api::<Bootstrap>::namespaced(client, &name.namespace);
    let wanted = Bootstrap::new(&name.name, settings.bootstrap.clone());
    loop {
        let live = api.get_opt(&name.name).await;
        if !live.is_ok_and(|live| live.is_some_and(|live| json!(live.spec) == json!(wanted.spec)))
            && let Err(error) =
                api.patch(&name.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(&wanted)).await
        {
            tracing::warn!("cannot apply Bootstrap {name}: {}", root_cause(&error));
        }
        tokio::time::sleep(settings.resync()).await;
    }
}

impl Kind for Bootstrap {
    type Facts = Facts;
    const NAMING: Naming = Naming::Object(253);

    async fn reconcile(&self, pass: &Pass, facts: &mut Facts) -> Outcome {
        if ObjectName::of(self) != object_name() {
            return Err(Halt::stalled("Conflict", format!("only Bootstrap {} counts", object_name())));
        }
        // The flags rule. The object's own spec may be one that the last version wrote, and is about to change.
        let spec = &pass.settings().bootstrap;
        let releases = plan::releases(spec, &pass.settings().cluster_domain);
        let mut repositories: BTreeSet<_> = releases.iter().map(|release| release.repository).collect();
        repositories.extend(spec.authentik_repository.enabled.then_some(AUTHENTIK));

        let mut progress = Progress::default();
        if !repositories.is_empty() {
            let home = pass.ensure_namespace(NAMESPACE).await?;
            pass.label(&home, &[("istio-injection", "enabled".into())].into()).await?;
        }
        for repository in repositories {
            progress.note(pass.apply_and_await(&repository.child()).await);
        }
        for release in &releases {
            progress.note(install(pass, release, facts).await);
        }
        if spec.issuer.switch.enabled {
            progress.note(pass.apply_and_await(&plan::issuer(&spec.issuer)).await);
        }
        progress.finish()
    }
}

async fn install(pass: &Pass, release: &Release<'_>, facts: &mut Facts) -> Outcome {
    pass.ensure_namespace(release.namespace).await?;
    let (address, live) = (release.address(), pass.read(&release.address()).await?);
    let remembered = |name: &str| facts.versions.get(name).map(String::as_str);
    let installed = live.as_ref().and_then(chart_version).or(remembered(release.name));
    let version =
        release.asked.or(installed).or(release.after.and_then(remembered)).unwrap_or(release.current).to_owned();
    let applied = pass.apply(&release.child(&version)).await;
    // The version of a release that is not ours counts too, since those after it must match.
    if live.is_some() || applied.is_ok() {
        facts.versions.insert(release.name.into(), version);
    }
    readiness(&address, &applied?)
}

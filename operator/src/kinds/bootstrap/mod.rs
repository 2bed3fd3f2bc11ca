//! Bootstrap: cert-manager and Istio through Flux, the two issuers, and the settings of k3s's Traefik.
//!
//! It is a kind so that it has a status and Events like everything else. Its children outlive it, so deleting it
//! uninstalls nothing.

mod plan;
mod private_ca;
mod traefik;
mod types;
mod values;

use std::collections::BTreeSet;

use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams},
};
pub use plan::Repository;
use serde_json::json;
pub use types::{Bootstrap, BootstrapSpec};
use types::{Facts, Issuer};

use self::plan::Release;
use super::environment::Environment;
use crate::{
    cli::Settings,
    frame::{Halt, Kind, MANAGER, Outcome, Pass, Progress, crd::Naming, readiness, root_cause},
    routing::SHARED_POD_NAMESPACE,
    third_party::HELM_RELEASE,
    types::ObjectName,
};

/// Holds the Flux objects, beside the gateway's pods.
pub const NAMESPACE: &str = SHARED_POD_NAMESPACE;
/// The name of the private CA's ClusterIssuer, and of its Secret.
pub const PRIVATE_CA: &str = "homelab-ca";
/// Istio adds its sidecar to the pods of a namespace that has this label with the value `enabled`.
pub const INJECTION_LABEL: &str = "istio-injection";

pub fn object_name() -> ObjectName {
    ObjectName::new("kube-system", "homelab")
}

/// The private CA's certificate, once there is one.
pub async fn ca_certificate(pass: &Pass) -> Outcome<Option<String>> {
    Ok(pass.get::<Bootstrap>(&object_name()).await?.and_then(|bootstrap| bootstrap.status?.facts.ca_certificate))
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
        let mut progress = Progress::default();
        // This comes first, so that the status never names a former CA while another part fails.
        if spec.private_ca.enabled.unwrap_or(spec.cert_manager.chart.switch.enabled) {
            let namespace = spec.private_ca.namespace.as_deref().unwrap_or(plan::CERT_MANAGER_NAMESPACE);
            progress.note(private_ca::keep(pass, namespace, facts).await);
        } else {
            facts.ca_certificate = None;
        }
        if spec.traefik.switch.enabled {
            progress.note(traefik::keep(pass, &spec.traefik).await);
        }

        let istiod = pass.read(&HELM_RELEASE.at(NAMESPACE, "istiod")).await?;
        let releases = plan::releases(spec, &pass.settings().cluster_domain, istiod.as_ref());
        let mut repositories: BTreeSet<_> = releases.iter().map(|release| release.repository).collect();
        repositories.extend(spec.authentik_repository.switch.enabled.then_some(Repository::Authentik));
        if !repositories.is_empty() {
            let home = pass.ensure_namespace(NAMESPACE).await?;
            if spec.installs_istio() {
                pass.label(&home, &[(INJECTION_LABEL, "enabled".into())].into()).await?;
            }
        }
        for repository in repositories {
            let child = repository.child(spec);
            let applied = pass.apply(&child).await;
            progress.note(
                applied
                    .and_then(|live| if repository.is_oci(spec) { Ok(()) } else { readiness(&child.address, &live) }),
            );
        }
        for release in &releases {
            progress.note(install(pass, release, facts).await);
        }
        if spec.issuer.switch.enabled {
            progress.note(keep_acme_issuer(pass, &spec.issuer).await);
        }
        progress.finish()
    }
}

/// cert-manager calls the issuer ready only once its Cloudflare token exists. Many clusters never get one, so that
/// counts only while an Environment names the issuer.
async fn keep_acme_issuer(pass: &Pass, issuer: &Issuer) -> Outcome {
    let child = plan::issuer(issuer);
    let live = pass.apply(&child).await?;
    pass.follow_all::<Environment>();
    let names_it = |it: &Environment| (it.spec.tls.issuer.as_deref() == Some(&child.address.object.name)).then_some(());
    if pass.scan(names_it).await?.is_empty() { Ok(()) } else { readiness(&child.address, &live) }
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

//! Taking over from the original TypeScript operator, and from k3s's local-path.
//!
//! Every step is found from what the cluster has, so a run that was cut short is finished by the next.

mod driver;
mod objects;
mod swap;
mod volumes;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use homelab_api::{ApiKind, ObjectName, kinds};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{Pod, PodSpec},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
};

use crate::terminal::{self, Consent};

#[derive(Debug, Args)]
pub struct MigrateArgs {
    /// Check everything and print the steps, without taking them
    #[arg(long)]
    pub dry_run: bool,
    /// Also take in this claim of k3s's local-path provisioner; repeat for more
    #[arg(long = "local-path", value_name = "NAMESPACE/CLAIM")]
    pub local_paths: Vec<ObjectName>,
    /// The class that such a claim gets
    #[arg(long, value_name = "NAME", default_value = "homelab")]
    pub class: String,
}

/// All that is left to do. Making a plan checks everything and changes nothing.
struct Plan {
    volumes: Vec<volumes::Volume>,
    changes: Vec<objects::Change>,
}

pub async fn run(client: &Client, args: &MigrateArgs, consent: Consent) -> Result<()> {
    let mut plan = Plan::make(client, args).await?;
    let steps = plan.steps();
    if steps.is_empty() {
        return terminal::say("nothing is left to migrate");
    }
    if args.dry_run {
        return steps.iter().try_for_each(|step| terminal::say(format_args!("would {step}")));
    }
    if matches!(consent, Consent::Ask) {
        consent.confirm(&format!("The migration takes these steps:\n  {}", steps.join("\n  ")))?;
        // The answer can take any time, and a pod that moved meanwhile would make the plan choose the wrong node.
        plan = Plan::make(client, args).await?;
        ensure!(plan.steps() == steps, "the steps are no longer the same, so nothing was changed; run migrate again");
    }
    plan.carry_out(client).await
}

impl Plan {
    async fn make(client: &Client, args: &MigrateArgs) -> Result<Self> {
        check_scopes(client).await?;
        check_original_is_stopped(client).await?;
        Ok(Self { volumes: volumes::plan(client, args).await?, changes: objects::plan(client).await? })
    }

    fn steps(&self) -> Vec<String> {
        self.volumes.iter().map(ToString::to_string).chain(self.changes.iter().map(ToString::to_string)).collect()
    }

    async fn carry_out(&self, client: &Client) -> Result<()> {
        // Every volume gets its note before any pod stops, while it is still known which node each pod used.
        for volume in &self.volumes {
            swap::note(client, volume).await?;
        }
        for volume in &self.volumes {
            terminal::say(volume)?;
            let failed =
                || format!("claim {} is not done; its data is safe, and migrate can run again", volume.claim());
            swap::run(client, volume).await.with_context(failed)?;
        }
        for change in &self.changes {
            terminal::say(change)?;
            change.make(client).await.with_context(|| format!("cannot {change}"))?;
        }
        Ok(())
    }
}

async fn check_scopes(client: &Client) -> Result<()> {
    fn crd_name<K: kinds::Kind>() -> &'static str {
        K::crd_name()
    }
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiKind::of::<CustomResourceDefinition>().resource());
    for name in homelab_api::for_each_kind!(crd_name) {
        let crd = api.get_opt(name).await?;
        ensure!(crd.is_none_or(|crd| crd.data["spec"]["scope"] != "Cluster"), kinds::cluster_wide_refusal(name));
    }
    Ok(())
}

/// Whether a pod runs the original operator. Its image has the same name as ours, but it takes no arguments.
fn is_original(pod: Option<&PodSpec>) -> bool {
    pod.into_iter().flat_map(|pod| &pod.containers).any(|container| {
        let image = container.image.as_deref().unwrap_or_default().rsplit('/').next().unwrap_or_default();
        image.split([':', '@']).next() == Some("homelab-operator") && container.args.is_none()
    })
}

fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

async fn check_original_is_stopped(client: &Client) -> Result<()> {
    const WHY: &str = "the original operator would answer the new claims, since it has the same provisioner name";
    for deployment in Api::<Deployment>::all(client.clone()).list(&ListParams::default()).await? {
        let ObjectName { namespace, name } = ObjectName::of(&deployment);
        if deployment.spec.is_some_and(|spec| spec.replicas != Some(0) && is_original(spec.template.spec.as_ref())) {
            bail!("{WHY}. Stop it first: kubectl -n {namespace} scale deployment/{name} --replicas=0");
        }
    }
    for pod in Api::<Pod>::all(client.clone()).list(&ListParams::default()).await? {
        if is_original(pod.spec.as_ref()) && !has_ended(&pod) {
            bail!("{WHY}, and its Pod {} still runs", ObjectName::of(&pod));
        }
    }
    Ok(())
}

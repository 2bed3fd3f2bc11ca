//! `homelab-operator migrate`: taking over from the original TypeScript operator, and from k3s's local-path.
//!
//! Every step is found from what the cluster has, so a run that was cut short is finished by the next.

mod driver;
mod objects;
mod swap;
mod volumes;

use std::fmt::Display;

use anyhow::{Context, Result, bail};
use clap::Args;
use homelab_api::ObjectName;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Pod, PodSpec},
};
use kube::{Api, Client, api::ListParams};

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

pub async fn run(client: &Client, args: &MigrateArgs) -> Result<()> {
    check_original_is_stopped(client).await?;
    let (volumes, changes) = (volumes::plan(client, args).await?, objects::plan(client).await?);
    let say = |step: &dyn Display| println!("{}{step}", if args.dry_run { "would " } else { "" });
    if volumes.is_empty() && changes.is_empty() {
        println!("nothing is left to migrate");
    }
    // All are noted before any pod stops, while it is still known which node each pod used.
    for volume in volumes.iter().filter(|_| !args.dry_run) {
        swap::note(client, volume).await?;
    }
    for volume in &volumes {
        say(volume);
        if !args.dry_run {
            let failed =
                || format!("claim {} is not done; its data is safe, and migrate can run again", volume.claim());
            swap::run(client, volume).await.with_context(failed)?;
        }
    }
    for change in &changes {
        say(change);
        if !args.dry_run {
            change.make(client).await.with_context(|| format!("cannot {change}"))?;
        }
    }
    Ok(())
}

/// Its image has our operator's name, but it takes no arguments.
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

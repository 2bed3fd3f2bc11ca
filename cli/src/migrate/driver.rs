//! The installed driver, as its DaemonSets describe it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use homelab_api::{
    ObjectName,
    driver::{CHOSEN_NODE_ANNOTATION, POD_SELECTOR},
    values::names::digest,
};
use k8s_openapi::api::{apps::v1::DaemonSet, batch::v1::Job, core::v1::PodSpec};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::json;

const RELEASE: &str = "app.kubernetes.io/instance";

#[derive(Clone)]
pub struct Driver {
    pub name: String,
    /// The pools of all nodes. The first is that of a class without a `storageLocation`.
    pub pools: Vec<PathBuf>,
    /// The pools of each node that has a DaemonSet of its own, and under `None` those of all other nodes.
    pools_by_node: BTreeMap<Option<String>, Vec<PathBuf>>,
    namespace: String,
    pod: PodSpec,
}

fn pod_of(set: &DaemonSet) -> Option<&PodSpec> {
    set.spec.as_ref()?.template.spec.as_ref()
}

/// The values that a DaemonSet gives to one of the driver's flags.
fn values<'a>(set: &'a DaemonSet, flag: &'static str) -> impl Iterator<Item = &'a str> {
    let args = pod_of(set).and_then(|pod| pod.containers.first()?.args.as_ref());
    args.into_iter().flatten().filter_map(move |arg| arg.strip_prefix(flag))
}

impl Driver {
    pub async fn find(client: &Client) -> Result<Self> {
        let selector = ListParams::default().labels(POD_SELECTOR);
        let sets = Api::<DaemonSet>::all(client.clone()).list(&selector).await?.items;
        let releases: BTreeSet<_> = sets.iter().map(|set| (set.namespace(), set.labels().get(RELEASE))).collect();
        let ([set, ..], 1) = (&sets[..], releases.len()) else {
            bail!("install the homelab chart first: expected one release of its driver, and found {}", releases.len())
        };
        let first = values(set, "--default-location=").chain(values(set, "--pool=")).take(1);
        let mut pools = Vec::new();
        for pool in first.chain(sets.iter().flat_map(|set| values(set, "--pool="))).map(PathBuf::from) {
            if !pools.contains(&pool) {
                pools.push(pool);
            }
        }
        let of_node = |set: &DaemonSet| {
            (set.annotations().get(CHOSEN_NODE_ANNOTATION).cloned(), values(set, "--pool=").map(Into::into).collect())
        };
        Ok(Self {
            name: values(set, "--driver-name=").next().context("the driver's DaemonSet has no --driver-name")?.into(),
            pools,
            pools_by_node: sets.iter().map(of_node).collect(),
            namespace: set.namespace().unwrap_or_default(),
            pod: pod_of(set).cloned().unwrap_or_default(),
        })
    }

    /// Fails unless this node has the pool that `path` is in.
    pub fn check_serves(&self, node: &str, path: &Path) -> Result<()> {
        let pools = self.pools_by_node.get(&Some(node.into())).or(self.pools_by_node.get(&None));
        ensure!(
            pools.into_iter().flatten().any(|pool| path.starts_with(pool)),
            "its data is on node {node}, which has no pool for {}; add the node in the chart's storage.poolNodes",
            path.display()
        );
        Ok(())
    }

    pub fn pool_of(&self, path: &Path) -> Option<&Path> {
        self.pools.iter().map(PathBuf::as_path).find(|pool| path.starts_with(pool))
    }

    /// A Job that puts a directory into a pool for a claim. It sees both through one mount, because a rename cannot
    /// cross from one mount to another.
    pub fn take_in(&self, node: &str, from: &Path, pool: &Path, claim: &ObjectName) -> Result<Job> {
        let driver = self.pod.containers.first().context("the driver's DaemonSet has no container")?;
        let args = [
            "take-in".into(),
            format!("--pool=/host{}", pool.display()),
            format!("--from=/host{}", from.display()),
            format!("--claim={claim}"),
        ];
        Ok(serde_json::from_value(json!({
            "metadata": {"namespace": self.namespace, "name": format!("take-in-{}", digest(args.join(" ")))},
            "spec": {"backoffLimit": 0, "template": {
                "metadata": {"labels": {"sidecar.istio.io/inject": "false"}},
                "spec": {
                    "nodeName": node,
                    "restartPolicy": "Never",
                    "automountServiceAccountToken": false,
                    "imagePullSecrets": self.pod.image_pull_secrets,
                    "tolerations": self.pod.tolerations,
                    "containers": [{
                        "name": "take-in", "image": driver.image, "imagePullPolicy": driver.image_pull_policy, "args": args,
                        "securityContext": driver.security_context,
                        "terminationMessagePolicy": "FallbackToLogsOnError",
                        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
                    }],
                    "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
                },
            }},
        }))?)
    }
}

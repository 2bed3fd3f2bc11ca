//! The installed driver, as its DaemonSet describes it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use homelab_api::{ObjectName, driver::POD_SELECTOR, values::names::digest};
use k8s_openapi::api::{apps::v1::DaemonSet, batch::v1::Job, core::v1::PodSpec};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::json;

#[derive(Clone)]
pub struct Driver {
    pub name: String,
    pub pools: Vec<PathBuf>,
    namespace: String,
    pod: PodSpec,
}

impl Driver {
    pub async fn find(client: &Client) -> Result<Self> {
        let selector = ListParams::default().labels(POD_SELECTOR);
        let sets = Api::<DaemonSet>::all(client.clone()).list(&selector).await?.items;
        let [set] = &sets[..] else {
            bail!("install the homelab chart first: expected one DaemonSet of its driver, and found {}", sets.len())
        };
        let pod = set.spec.clone().and_then(|spec| spec.template.spec).unwrap_or_default();
        let args = pod.containers.first().and_then(|driver| driver.args.clone()).unwrap_or_default();
        let values = |flag: &'static str| args.iter().filter_map(move |arg| arg.strip_prefix(flag));
        Ok(Self {
            name: values("--driver-name=").next().context("the driver's DaemonSet has no --driver-name")?.into(),
            pools: values("--pool=").map(Into::into).collect(),
            namespace: set.namespace().unwrap_or_default(),
            pod,
        })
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

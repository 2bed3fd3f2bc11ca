//! The driver that carries `forget` out.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use homelab_api::driver::{Loss, POD_SELECTOR, PoolRow};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams},
};
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{Node, Nodes, Program},
    session::Session,
    terminal,
};

const PATIENCE: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(500);

pub struct Runner {
    node: String,
    driver: Program,
    command: Vec<String>,
}

impl Runner {
    /// Chooses the driver of the node that `what` means, because only that one can look at the disks. If that node is
    /// down, any driver will do. It also returns that driver's plan.
    pub async fn choose(nodes: &Nodes, what: &str, command: Vec<String>) -> Result<(Self, Option<Vec<Loss>>)> {
        let on = |node: &Node| Self { node: node.name.clone(), driver: node.driver.clone(), command: command.clone() };
        let with_pool = |is_away: bool| {
            let is_it = |pool: &PoolRow| pool.id.as_deref() == Some(what) && pool.problem.is_some() == is_away;
            nodes.up.iter().find(|node| node.pools.iter().any(is_it))
        };
        if let (Some(node), None) = (with_pool(false), with_pool(true)) {
            bail!("pool {what} is not lost: node {} has it", node.name);
        }
        let mut runner =
            on(nodes.get(what).ok().or(with_pool(true)).or(nodes.up.first()).context("no node answered")?);
        let mut losses = runner.plan().await?;
        // Only the cluster knows the node of a pool that has left no note there.
        if let Some([Loss::Pool { node, .. }]) = losses.as_deref()
            && let Some(node) = nodes.get(node).ok().filter(|node| node.name != runner.node)
        {
            runner = on(node);
            losses = runner.plan().await?;
        }
        Ok((runner, losses))
    }

    /// What the driver would give up. It is `None` for the first release, which cannot say.
    pub async fn plan(&self) -> Result<Option<Vec<Loss>>> {
        match self.driver.text(&self.args(&["--dry-run", "--json"])).await {
            Ok(text) => serde_json::from_str(&text).map(Some).context("the driver's answer cannot be read"),
            Err(error) => match self.driver.text(&["forget", "--help"]).await {
                Ok(help) if !help.contains("--dry-run") => Ok(None),
                _ => Err(error),
            },
        }
    }

    pub async fn forget(&self) -> Result<()> {
        self.driver.change(&self.args(&[]), None).await?.lines().try_for_each(terminal::say)
    }

    fn args<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        self.command.iter().map(String::as_str).chain(more.iter().copied()).collect()
    }

    /// Replaces the driver's pod, because its container cannot see a disk that was mounted above the pool, or a
    /// directory that was made again. If the old disk turns up in this way, the next plan shows that.
    pub async fn restart(&mut self, session: &Session) -> Result<()> {
        terminal::note(format_args!("Restarting the driver on {}, so that it sees the disk as it is now.", self.node));
        let installation = &session.installation;
        let pods = Api::<Pod>::namespaced(session.client.clone(), &installation.namespace);
        let params = ListParams::default().labels(POD_SELECTOR).fields(&format!("spec.nodeName={}", self.node));
        let old = installation.request(pods.list(&params)).await?.items;
        for pod in &old {
            installation.request(pods.delete(&pod.name_any(), &DeleteParams::default())).await?;
        }
        let is_new = |pod: &Pod| {
            let mut containers = pod.status.iter().flat_map(|status| &status.container_statuses).flatten().peekable();
            let runs = containers.peek().is_some() && containers.all(|it| it.started == Some(true));
            runs && old.iter().all(|old| old.uid() != pod.uid())
        };
        let started = Instant::now();
        while !installation.request(pods.list(&params)).await?.iter().any(is_new) {
            if started.elapsed() > PATIENCE {
                bail!("the driver on {} has not started again, so nothing was given up", self.node);
            }
            sleep(POLL).await;
        }
        self.driver = installation.driver_on(&self.node).await?;
        Ok(())
    }

    /// Waits until the driver serves a pool at each of these paths, which it tries every few seconds.
    pub async fn await_pools(&self, paths: &[&Path]) -> Result<()> {
        let started = Instant::now();
        for path in paths {
            loop {
                let pools: Vec<PoolRow> = serde_json::from_str(&self.driver.text(&["pools", "--json"]).await?)?;
                if pools.iter().any(|pool| pool.path == *path && pool.problem.is_none()) {
                    break;
                } else if started.elapsed() > PATIENCE / 6 {
                    let (node, path) = (&self.node, path.display());
                    terminal::warn(format_args!("{node} has no pool at {path} yet; kubectl homelab status says why"));
                    break;
                }
                sleep(POLL).await;
            }
        }
        Ok(())
    }
}

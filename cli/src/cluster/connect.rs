//! Finding the cluster as kubectl does.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Context, Result};
use kube::{
    Client, Config,
    config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig},
};

pub async fn connect(kubeconfig: Option<&Path>, context: Option<String>) -> Result<Client> {
    let mut config = read(kubeconfig, context).await.context("cannot find a cluster")?;
    // A credential helper would otherwise inherit standard input, which may be an archive or the list of a loop.
    if let Some(helper) = config.auth_info.exec.as_mut().filter(|_| !io::stdin().is_terminal()) {
        helper.interactive_mode = Some(ExecInteractiveMode::Never);
    }
    // A request that runs a command must never be sent twice.
    config.default_retry = false;
    Client::try_from(config).context("cannot use the kubeconfig")
}

async fn read(kubeconfig: Option<&Path>, context: Option<String>) -> Result<Config> {
    let file = match (kubeconfig, &context) {
        (Some(path), _) => Kubeconfig::read_from(path)?,
        (None, None) if std::env::var_os("KUBECONFIG").is_none() => return Ok(Config::infer().await?),
        // A cluster that was named and cannot be found must not be replaced by the one that this program runs in.
        (None, _) => Kubeconfig::read()?,
    };
    Ok(Config::from_custom_kubeconfig(file, &KubeConfigOptions { context, ..Default::default() }).await?)
}

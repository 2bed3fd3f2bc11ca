//! What every command gets, and the flags that several commands share.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Args, ValueEnum};
use kube::Client;

use crate::{
    cluster::{self, Installation, Nodes},
    names::{self, Scope},
    terminal::Consent,
};

#[derive(Debug, Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// The namespace to look in [default: the context's]
    #[arg(short, long, global = true, value_parser = names::kubernetes_name)]
    pub namespace: Option<String>,
    /// Look in all namespaces
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
    /// Do not ask before removing or replacing something
    #[arg(short, long, global = true)]
    yes: bool,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig to use, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace that the homelab chart is installed in
    #[arg(long, global = true, env = "HOMELAB_NAMESPACE", value_name = "NAMESPACE", default_value = "homelab")]
    #[arg(value_parser = names::kubernetes_name)]
    homelab_namespace: String,
    /// How long a listing may take. A node that shows no sign of life in a fifth of this time counts as down
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = timeout)]
    pub request_timeout: Duration,
}

#[derive(Debug, Args)]
pub struct Listing {
    /// Print JSON, with sizes in bytes, or a table with more columns
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Wide,
}

#[derive(Debug, Args)]
pub struct OnNode {
    /// Use this node alone
    #[arg(long, global = true, value_name = "NAME", value_parser = names::kubernetes_name)]
    pub node: Option<String>,
}

pub struct Session {
    pub client: Client,
    pub scope: Scope,
    pub consent: Consent,
    pub installation: Installation,
}

impl Session {
    /// Reads the kubeconfig. Nothing is asked of the cluster yet.
    pub async fn open(options: &Options) -> Result<Self> {
        let client = cluster::connect(options.kubeconfig.as_deref(), options.context.clone()).await?;
        let scope = match options.all_namespaces {
            true => Scope::All,
            false => Scope::Namespace(options.namespace.clone().unwrap_or_else(|| client.default_namespace().into())),
        };
        let installation =
            Installation::new(client.clone(), options.homelab_namespace.clone(), options.request_timeout);
        Ok(Self { client, scope, consent: if options.yes { Consent::Given } else { Consent::Ask }, installation })
    }

    pub async fn nodes(&self, only: &OnNode) -> Result<Nodes> {
        self.installation.nodes(only.node.as_deref()).await
    }
}

/// As in kubectl, a bare number is seconds and 0 means no limit.
fn timeout(text: &str) -> Result<Duration, humantime::DurationError> {
    const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let limit = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))?;
    Ok(if limit.is_zero() { A_YEAR } else { limit.min(A_YEAR) })
}

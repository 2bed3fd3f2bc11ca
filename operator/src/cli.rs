//! The command line.

use std::{net::SocketAddr, time::Duration};

use clap::{Args, Parser, Subcommand};

use crate::kinds::bootstrap::BootstrapSpec;

/// The homelab operator. With no command it runs against KUBECONFIG, or the cluster that it is in.
#[derive(Debug, Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Print the CustomResourceDefinitions
    Crds,
}

#[derive(Clone, Debug, Args)]
pub struct Settings {
    /// The driver's first pool. An Environment keeps its volumes in a folder of it unless told otherwise
    #[arg(long, value_name = "DIR", default_value = "/data/volumes")]
    pub storage_path: String,
    /// The provisioner that Environments' StorageClasses name
    #[arg(long, value_name = "NAME", default_value = "homelab-operator-local-path")]
    pub driver_name: String,
    /// The DNS suffix of Services
    #[arg(long, value_name = "DOMAIN", default_value = "cluster.local")]
    pub cluster_domain: String,
    /// How often to look for drift that no watch reports, such as a dropped role
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub resync_seconds: u64,
    /// How long the deletion of an AuthentikClient waits for a server that does not answer
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub abandon_after_seconds: u32,
    /// The spec of the Bootstrap object, which says what to install through Flux
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = |text: &str| serde_json::from_str::<BootstrapSpec>(text))]
    pub bootstrap: BootstrapSpec,
    /// The namespace of the operator's pod, which NetworkPolicies must admit
    #[arg(long, value_name = "NAMESPACE", default_value = "homelab")]
    pub namespace: String,
    /// The namespace of the Lease that keeps all but one instance idle. All instances must agree on it
    #[arg(long, value_name = "NAMESPACE", default_value = "kube-system")]
    pub lease_namespace: String,
    /// This instance's name in the Lease, unique among running instances [default: random]
    #[arg(long, value_name = "NAME")]
    pub identity: Option<String>,
    /// Where to serve /healthz and /readyz, such as 0.0.0.0:8081
    #[arg(long, value_name = "ADDRESS")]
    pub health_address: Option<SocketAddr>,
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
}

impl Settings {
    pub fn resync(&self) -> Duration {
        Duration::from_secs(self.resync_seconds)
    }

    pub fn service_host(&self, namespace: &str, name: &str) -> String {
        format!("{name}.{namespace}.svc.{}", self.cluster_domain)
    }
}

#[cfg(test)]
impl Default for Settings {
    fn default() -> Self {
        Cli::parse_from(["homelab-operator"]).settings
    }
}

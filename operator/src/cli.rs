//! The command line.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{
    kinds::bootstrap::BootstrapSpec,
    types::{
        ObjectName,
        gateway::{GatewaySpec, RoutingApi},
        names::Name,
    },
};

const EXAMPLES: &str = "\
Examples:
  homelab-operator status --watch
  kubectl -n homelab exec deploy/homelab-operator -- homelab-operator status
  source <(homelab-operator completions bash)";

/// Runs Postgres, Redis and Authentik for homelab environments, and gives each app its share.
///
/// With no command it is the operator, for the cluster of KUBECONFIG or the one that it runs in.
#[derive(Debug, Parser)]
#[command(version, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub settings: Settings,
    /// How to write logs
    #[arg(long, global = true, env = "HOMELAB_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show each Environment with its services, apps and volumes, and why anything is not Ready
    #[command(after_help = "Exit status: 0 if all is well, 3 if something needs attention, 1 after an error.")]
    Status(StatusArgs),
    /// Print the private CA's certificate, for browsers and apps to trust
    Ca,
    /// Print the CustomResourceDefinitions
    Crds,
    /// Look after the credentials that outlive the cluster. Run it in the operator's pod, with kubectl exec
    Keyring(KeyringArgs),
    /// Take over the volumes, objects and Secrets of the original operator. Needs an administrator's KUBECONFIG
    Migrate(MigrateArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Args)]
pub struct StatusArgs {
    /// Show it again whenever it changes, until interrupted
    #[arg(short, long)]
    pub watch: bool,
    /// Print JSON; with --watch, one line for each change
    #[arg(long)]
    pub json: bool,
    /// The namespace of the driver's pods, which know how full the volumes are
    #[arg(long, env = "HOMELAB_NAMESPACE", value_name = "NAMESPACE", default_value = "homelab")]
    pub driver_namespace: String,
    /// The driver whose claims are shown
    #[arg(long, env = "HOMELAB_DRIVER_NAME", value_name = "NAME", default_value = "homelab-operator-local-path")]
    pub driver_name: String,
    /// The namespace of the operator's Lease
    #[arg(long, value_name = "NAMESPACE", default_value = "kube-system")]
    pub lease_namespace: String,
}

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

#[derive(Debug, Args)]
pub struct KeyringArgs {
    #[command(subcommand)]
    pub command: KeyringCommand,
    /// The namespace of the keyring's Secrets
    #[arg(long, env = "HOMELAB_NAMESPACE", value_name = "NAMESPACE", default_value = "homelab")]
    pub namespace: String,
    #[command(flatten)]
    pub settings: KeyringSettings,
}

#[derive(Debug, Subcommand)]
pub enum KeyringCommand {
    /// List the entries, without their values
    List,
    /// Write all entries to standard output: encrypted if a key is set, and otherwise readable
    Export,
    /// Add the entries of an export on standard input that the keyring lacks
    Import {
        /// Also replace those that differ, and have their Secrets follow
        #[arg(long)]
        overwrite: bool,
    },
    /// Remove entries. One whose object and Secret still exist comes back
    Forget {
        /// As list prints them, such as GenerateSecret/photos/keys
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Keep the entries in a directory, for the operator. The chart runs this
    Serve(KeyringServerArgs),
}

#[derive(Debug, Args)]
pub struct KeyringServerArgs {
    /// A directory on a volume that is kept
    #[arg(long, value_name = "DIR")]
    pub directory: PathBuf,
    /// Holds the token that a client must show
    #[arg(long, value_name = "FILE")]
    pub token_file: PathBuf,
    /// Where to listen, such as 0.0.0.0:8082
    #[arg(long, value_name = "ADDRESS")]
    pub address: SocketAddr,
}

#[derive(Clone, Debug, Args)]
pub struct KeyringSettings {
    /// The keyring's server. Without one, generated values live only in their Secrets
    #[arg(long, env = "HOMELAB_KEYRING_URL", value_name = "URL")]
    pub keyring_url: Option<String>,
    /// The Secret with the server's token, which is made if it is missing
    #[arg(long, env = "HOMELAB_KEYRING_TOKEN_SECRET", value_name = "NAME", default_value = "homelab-keyring")]
    pub keyring_token_secret: String,
    /// The Secret whose key `key` encrypts the entries
    #[arg(long, env = "HOMELAB_KEYRING_KEY_SECRET", value_name = "NAME")]
    pub keyring_key_secret: Option<String>,
}

#[derive(Clone, Debug, Args)]
pub struct Settings {
    /// The driver's first pool. An Environment keeps its volumes in a folder of it unless told otherwise
    #[arg(long, value_name = "DIR", default_value = "/data/volumes")]
    pub storage_path: String,
    /// The provisioner that Environments' StorageClasses name
    #[arg(long, value_name = "NAME", default_value = "homelab-operator-local-path")]
    pub driver_name: String,
    /// When the claims of Environments' StorageClasses get their volumes
    #[arg(long, value_name = "MODE", default_value = "WaitForFirstConsumer", value_parser = ["WaitForFirstConsumer", "Immediate"])]
    pub volume_binding_mode: String,
    /// The routing API of Environments that name no gateway [default: Istio, or GatewayAPI if a class is given]
    #[arg(long, value_name = "API")]
    pub default_gateway_api: Option<RoutingApi>,
    /// The GatewayClass of Environments that name none [default: istio]
    #[arg(long, value_name = "NAME")]
    pub default_gateway_class: Option<String>,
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
    /// Where to serve /healthz, /readyz and /metrics, such as 0.0.0.0:8081
    #[arg(long, value_name = "ADDRESS")]
    pub health_address: Option<SocketAddr>,
    /// Serve the status page on this port of 127.0.0.1
    #[arg(long, value_name = "PORT")]
    pub page_port: Option<u16>,
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
    #[command(flatten)]
    pub keyring: KeyringSettings,
}

impl Settings {
    pub fn resync(&self) -> Duration {
        Duration::from_secs(self.resync_seconds)
    }

    pub fn default_gateway(&self) -> GatewaySpec {
        let class_name = self.default_gateway_class.clone().map(Name);
        GatewaySpec { api: self.default_gateway_api, class_name, ..GatewaySpec::default() }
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

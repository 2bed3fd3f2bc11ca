//! The command line.

use clap::{Args, Parser, Subcommand, ValueEnum};
use homelab_cli::{migrate::MigrateArgs, status::InstalledNames};
use homelab_operator::{
    Settings,
    keyring::{KeyringSettings, server::KeyringServerArgs},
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
    /// Serve the status page on this port of 127.0.0.1
    #[arg(long, value_name = "PORT")]
    pub page_port: Option<u16>,
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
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
    /// Print the list of kinds from which the chart makes its RBAC rules
    #[command(hide = true)]
    ChartKinds,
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
    #[command(flatten)]
    pub names: InstalledNames,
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
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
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

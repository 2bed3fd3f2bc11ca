//! `homelab-csi completions`: prints a script that completes commands in a shell.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, output};

pub fn run(shell: Shell) -> Result<()> {
    // The script is written to a buffer first, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    // For bash, the generator spells a name with a hyphen in two ways. Without this repair nothing is completed after a
    // subcommand.
    output::print(&String::from_utf8_lossy(&script).replace("homelab__subcmd__csi", "homelab__csi"))
}

//! `homelab-csi completions`.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, output};

pub fn run(shell: Shell) -> Result<()> {
    // Through a buffer, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    // For bash it spells a name with a hyphen in two ways, and then completes nothing after a command.
    output::print(&String::from_utf8_lossy(&script).replace("homelab__subcmd__csi", "homelab__csi"))
}

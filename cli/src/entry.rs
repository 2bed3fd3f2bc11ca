//! The start of the program.

use std::{env, path::Path, process::ExitCode};

use anyhow::Result;
use clap::Parser;

use crate::{args::Cli, commands, exit, terminal};

/// kubectl completes a plugin's arguments by running a program of this name, which is a link to the plugin.
const COMPLETER: &str = "kubectl_complete-homelab";

pub fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        terminal::note(format_args!("error: {error:#}"));
        exit::of_error(&error)
    })
}

fn run() -> Result<ExitCode> {
    let mut words = env::args_os();
    if words.next().is_some_and(|program| Path::new(&program).ends_with(COMPLETER)) {
        let words: Vec<_> = words.map(|word| word.to_string_lossy().into_owned()).collect();
        return commands::completions::for_kubectl(&words);
    }
    let cli = Cli::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(commands::run(cli));
    // A read of standard input cannot be cancelled, so an ordinary shutdown could wait for it for ever.
    runtime.shutdown_background();
    outcome
}

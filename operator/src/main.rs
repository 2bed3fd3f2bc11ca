use std::process::ExitCode;

use clap::Parser;
use homelab_operator::cli::Cli;

fn main() -> ExitCode {
    homelab_operator::run::command(Cli::parse())
}

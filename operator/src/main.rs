use std::process::ExitCode;

use clap::Parser;
use homelab_operator::cli::Cli;

fn main() -> ExitCode {
    match homelab_operator::run::command(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

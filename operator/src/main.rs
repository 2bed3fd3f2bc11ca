use std::{io::Write, process::ExitCode};

use clap::Parser;
use homelab_operator::cli::{Cli, Command};

fn main() -> ExitCode {
    let cli = Cli::parse();
    let result = match cli.command {
        Some(Command::Crds) => {
            homelab_operator::crds_yaml().and_then(|yaml| Ok(std::io::stdout().write_all(yaml.as_bytes())?))
        }
        None => homelab_operator::run::run(cli.settings),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

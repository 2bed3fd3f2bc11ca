use std::process::ExitCode;

use clap::Parser;
use homelab_csi::{
    cli::{Cli, Command},
    commands,
};

fn main() -> ExitCode {
    let cli = Cli::parse();
    tracing_subscriber::fmt().with_max_level(cli.log_level).with_target(false).with_writer(std::io::stderr).init();
    let result = match cli.command {
        Command::Serve(args) => homelab_csi::serve::run(*args),
        Command::Doctor(args) => homelab_csi::doctor::run(&args),
        Command::Volumes(args) => commands::volumes::run(&args),
        Command::Trash(args) => commands::trash::run(&args),
        Command::Snapshots(args) => commands::snapshots::run(&args),
        Command::Export(args) => commands::transfer::export(&args),
        Command::Import(args) => commands::transfer::import(&args),
        Command::TakeIn(args) => commands::take_in::run(&args),
        Command::Forget(args) => commands::forget::run(&args),
        Command::ThawGuard => homelab_csi::thaw_guard().map_err(Into::into),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

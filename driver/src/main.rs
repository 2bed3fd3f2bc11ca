use std::process::ExitCode;

use clap::Parser;
use homelab_csi::{
    cli::{Cli, Command, LogFormat},
    commands,
};

fn main() -> ExitCode {
    let cli = Cli::parse();
    homelab_csi::logging::init(cli.log_level, cli.log_format);
    let result = match cli.command {
        Command::Serve(args) => homelab_csi::serve::run(*args),
        Command::Doctor(args) => commands::doctor::run(&args),
        Command::Volumes(args) => commands::volumes::run(&args),
        Command::Trash(args) => commands::trash::run(&args),
        Command::Snapshots(args) => commands::snapshots::run(&args),
        Command::Export(args) => commands::transfer::export(&args),
        Command::Import(args) => commands::transfer::import(&args),
        Command::TakeIn(args) => commands::take_in::run(&args),
        Command::Forget(args) => commands::forget::run(&args),
        Command::Completions { shell } => commands::completions::run(shell),
        Command::ThawGuard => homelab_csi::thaw_guard().map_err(Into::into),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            match cli.log_format {
                LogFormat::Text => eprintln!("error: {error:#}"),
                LogFormat::Json => tracing::error!("{error:#}"),
            }
            ExitCode::FAILURE
        }
    }
}

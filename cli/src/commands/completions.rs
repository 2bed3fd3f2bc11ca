//! `kubectl homelab completions`, and the completion that kubectl asks its plugins for.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;

use crate::{args::Cli, terminal};

pub fn run(shell: Shell) -> Result<ExitCode> {
    // The script goes through a buffer, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubectl-homelab", &mut script);
    // For bash the generator spells a name with a hyphen in two ways, and then completes nothing after a command.
    terminal::print(&String::from_utf8_lossy(&script).replace("kubectl__subcmd__homelab", "kubectl__homelab"))?;
    Ok(ExitCode::SUCCESS)
}

/// Prints what the last of `words` could become. The closing line tells kubectl whether to offer files as well.
pub fn for_kubectl(words: &[String]) -> Result<ExitCode> {
    let candidates = candidates(words);
    candidates.iter().try_for_each(terminal::say)?;
    terminal::say(if candidates.is_empty() { ":0" } else { ":4" })?;
    Ok(ExitCode::SUCCESS)
}

fn candidates(words: &[String]) -> Vec<String> {
    let mut root = Cli::command();
    root.build();
    let (begun, before) = words.split_last().map_or(("", words), |(last, before)| (last, before));
    let (mut command, mut awaiting_value) = (&root, None);
    for word in before {
        if awaiting_value.take().is_none() {
            awaiting_value = flag(command, word).filter(|flag| flag.get_action().takes_values());
            command = command.find_subcommand(word).unwrap_or(command);
        }
    }
    let values = |arg: &Arg| arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect::<Vec<_>>();
    let mut all: Vec<String> = match awaiting_value {
        Some(flag) => values(flag),
        None if begun.starts_with('-') => {
            command.get_arguments().filter_map(Arg::get_long).map(|long| format!("--{long}")).collect()
        }
        None => {
            let commands = command.get_subcommands().map(|it| it.get_name().to_owned());
            commands.chain(command.get_positionals().flat_map(values)).collect()
        }
    };
    all.retain(|candidate| candidate.starts_with(begun));
    all
}

fn flag<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|arg| {
        arg.get_long().is_some_and(|long| word == format!("--{long}"))
            || arg.get_short().is_some_and(|short| word == format!("-{short}"))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn commands_flags_and_their_values_are_completed() {
        let complete = |line: &str| super::candidates(&line.split(' ').map(String::from).collect::<Vec<_>>());
        assert_eq!(complete("tr"), ["trash"]);
        assert_eq!(complete("-n export trash re"), ["restore"]);
        assert_eq!(complete("trash purge --no"), ["--node"]);
        assert_eq!(complete("volumes -o "), ["json", "wide"]);
        assert_eq!(complete("completions z"), ["zsh"]);
        assert!(complete("import --file ").is_empty());
    }
}

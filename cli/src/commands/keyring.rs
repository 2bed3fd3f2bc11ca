//! `kubectl homelab keyring`. Its commands run in the operator's pod, which is the only one that the keyring admits.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use homelab_api::keyring::{EntryRow, export_lines};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    cluster::Program,
    exit,
    session::{Format, Listing, Session},
    terminal::{self, Table},
    transfer::{DestinationArgs, SourceArgs},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the entries of all namespaces, without their values
    List(Listing),
    /// Write all entries: encrypted if a key is set, and otherwise as secret as the Secrets
    Export(DestinationArgs),
    /// Add the entries of an export that the keyring lacks
    Import {
        #[command(flatten)]
        source: SourceArgs,
        /// Also replace the entries that differ, and have their Secrets follow
        #[arg(long)]
        overwrite: bool,
    },
    /// Remove entries. One whose object and Secret still exist comes back
    Forget {
        /// As list prints them, such as GenerateSecret/photos/keys
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
}

pub async fn run(session: &Session, args: &Args) -> Result<ExitCode> {
    match &args.command {
        Command::List(listing) => list(session, listing).await,
        Command::Export(destination) => export(session, destination).await,
        Command::Import { source, overwrite } => import(session, source, *overwrite).await,
        Command::Forget { names } => forget(session, names).await,
    }
}

async fn list(session: &Session, listing: &Listing) -> Result<ExitCode> {
    let parse = |output: &[u8]| serde_json::from_slice::<Vec<EntryRow>>(output).ok();
    let (entries, partial) = read(session, &["keyring", "list", "--json"], parse).await?;
    if listing.output == Some(Format::Json) {
        terminal::print_json(&json!({"items": entries}))?;
    } else {
        let mut table = Table::new(&["NAME", "ENCRYPTED", "KEYS", "HOLDER"], &[], false);
        for EntryRow { name, encrypted, keys, holder, problem } in &entries {
            let encrypted = encrypted.map(|encrypted| if encrypted { "yes" } else { "no" }.into());
            table.row([name.clone(), encrypted, keys.as_ref().map(|keys| keys.join(",")), holder.clone()]);
            if let Some(problem) = problem {
                terminal::warn(format_args!("{}: {problem}", name.as_deref().unwrap_or("an entry")));
            }
        }
        table.print()?;
    }
    Ok(exit::attention_if(partial || entries.iter().any(|entry| entry.problem.is_some())))
}

async fn export(session: &Session, destination: &DestinationArgs) -> Result<ExitCode> {
    let destination = destination.check()?;
    let whole = |output: &[u8]| count_entries(output).map(|_| output.to_vec());
    let (export, partial) = read(session, &["keyring", "export"], whole).await?;
    // The former export may hold the only good copy of the entry that is now damaged.
    ensure!(
        !(partial && destination.replaces_a_file()),
        "this export lacks an entry, so it does not replace an earlier one. Give another file name"
    );
    destination.write(async |out| Ok(out.write_all(&export).await?)).await?;
    Ok(exit::attention_if(partial))
}

/// Returns the operator's answer, and whether it left something out. The operator prints all that it can read before
/// it fails over a damaged entry, and one such entry must not keep the user from saving the others.
async fn read<T>(session: &Session, args: &[&str], parse: impl Fn(&[u8]) -> Option<T>) -> Result<(T, bool)> {
    let mut output = Vec::new();
    let outcome = session.installation.operator().await?.read_into(args, &mut output).await;
    match (parse(&output), outcome) {
        (Some(answer), Err(error)) => {
            terminal::warn(format_args!("{error:#}"));
            Ok((answer, true))
        }
        (answer, outcome) => Ok((outcome.and(answer.context("the operator's answer was cut off"))?, false)),
    }
}

async fn import(session: &Session, source: &SourceArgs, overwrite: bool) -> Result<ExitCode> {
    /// This is far more than any keyring holds. It keeps a volume's archive, given by mistake, out of memory.
    const LARGEST: u64 = 256 << 20;
    let mut export = Vec::new();
    source.open().await?.reader.take(LARGEST).read_to_end(&mut export).await.context("cannot read the export")?;
    let count = count_entries(&export).context("this is not a whole export of a keyring; nothing was imported")?;
    let (operator, mut args) = (session.installation.operator().await?, vec!["keyring", "import"]);
    if count == 0 {
        terminal::note("The export has no entries.");
        return Ok(ExitCode::SUCCESS);
    }
    if overwrite {
        let plan = "This replaces every entry that differs from the export, and changes its Secret to match.";
        session.consent.confirm(plan)?;
        args.push("--overwrite");
    }
    change(&operator, &args, Some(&export), count).await
}

async fn forget(session: &Session, names: &[String]) -> Result<ExitCode> {
    let operator = session.installation.operator().await?;
    let plan = "This removes these entries for good. Values that no Secret still holds are lost:";
    session.consent.confirm(&format!("{plan}\n  {}", names.join("\n  ")))?;
    let args: Vec<_> = ["keyring", "forget", "--"].into_iter().chain(names.iter().map(String::as_str)).collect();
    change(&operator, &args, None, names.len()).await
}

/// The operator prints a line for each entry, so fewer lines mean that the connection was lost on the way.
async fn change(operator: &Program, args: &[&str], mut input: Option<&[u8]>, entries: usize) -> Result<ExitCode> {
    let said = operator.change(args, input.as_mut().map(|input| input as _)).await?;
    said.lines().try_for_each(terminal::say)?;
    ensure!(said.lines().count() >= entries, "the operator's answer was cut off, so not every entry may be done");
    Ok(ExitCode::SUCCESS)
}

/// The number of entries in an export, if it is whole.
fn count_entries(export: &[u8]) -> Option<usize> {
    export_lines(str::from_utf8(export).ok()?).map(|lines| lines.len())
}

#[cfg(test)]
mod tests {
    use super::count_entries;

    #[test]
    fn an_export_is_whole_only_with_its_count() {
        assert_eq!(count_entries(b"{}\n{}\n{\"entries\":2}\n"), Some(2));
        assert_eq!(count_entries(b"{\"entries\":0}\n"), Some(0));
        for cut in [&b""[..], b"{}\n", b"{}\n{\"entries\":2}\n", b"{}\n{\"entries\":1", b"\xff"] {
            assert_eq!(count_entries(cut), None);
        }
    }
}

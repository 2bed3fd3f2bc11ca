//! `homelab-operator keyring list`, `export`, `import` and `forget`.

use std::io::{Read, Write};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::Client;
use reqwest::Method;
use serde_json::json;

use super::{Entry, Keyring, entry::Stored, server};
use crate::cli::{KeyringArgs, KeyringCommand};

pub async fn run(args: KeyringArgs) -> Result<()> {
    let open = async || {
        let client = Client::try_default().await.context("cannot find a cluster")?;
        Keyring::new(client, &args.namespace, &args.settings)
            .context("no keyring is set: run this in the operator's pod, or give --keyring-url")
    };
    match args.command {
        KeyringCommand::Serve(args) => server::run(args).await,
        KeyringCommand::List => list(&open().await?).await,
        KeyringCommand::Export => export(&open().await?).await,
        KeyringCommand::Import { overwrite } => import(&open().await?, overwrite).await,
        KeyringCommand::Forget { names } => forget(&open().await?, &names).await,
    }
}

/// The entries in the order of their names, and what is wrong with the files that are none.
async fn stored(keyring: &Keyring) -> Result<(Vec<Stored>, Vec<String>)> {
    let text = keyring.call(Method::GET, "", None).await?.context("the keyring changed meanwhile; try again")?;
    let (mut entries, mut problems) = (Vec::new(), Vec::new());
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        Stored::parse(line).map_or_else(|why| problems.push(why), |stored| entries.push(stored));
    }
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok((entries, problems))
}

fn check(problems: &[String]) -> Result<()> {
    ensure!(problems.is_empty(), "left out an entry that {}", problems.join(", and one that "));
    Ok(())
}

async fn list(keyring: &Keyring) -> Result<()> {
    let ((entries, problems), access) = (stored(keyring).await?, keyring.access().await?);
    for stored in entries {
        let content = match stored.open(&access.keys) {
            Ok((entry, _)) => match entry.notes.get("holder") {
                Some(holder) => format!("held by {holder}"),
                None => entry.values.into_keys().collect::<Vec<_>>().join(", "),
            },
            Err(why) => why,
        };
        let state = if stored.is_sealed() { "encrypted" } else { "plain" };
        writeln!(std::io::stdout(), "{:<60} {state:<9} {content}", stored.name)?;
    }
    check(&problems)
}

/// The last line has the count, so that a file which was cut off is known as such.
async fn export(keyring: &Keyring) -> Result<()> {
    let ((entries, problems), access) = (stored(keyring).await?, keyring.access().await?);
    let (count, mut out) = (entries.len(), std::io::stdout());
    for mut stored in entries {
        // The entry of an object that is gone is still as it was before the key was set or changed.
        if let Ok((entry, false)) = stored.open(&access.keys) {
            stored = Stored::seal(&stored.name, &entry, &access.keys).map_err(|why| anyhow!(why))?;
        }
        writeln!(out, "{}", json!(stored))?;
    }
    writeln!(out, "{}", json!({"entries": count}))?;
    check(&problems)
}

/// Nothing is written unless the whole file can be read.
async fn import(keyring: &Keyring, overwrite: bool) -> Result<()> {
    let (mut text, access) = (String::new(), keyring.access().await?);
    std::io::stdin().read_to_string(&mut text).context("cannot read the export from standard input")?;
    let mut lines: Vec<_> =
        text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines.pop().and_then(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    ensure!(last == Some(json!({"entries": lines.len()})), "this is not a whole export; nothing was imported");
    let mut entries = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let opened = Stored::parse(line.as_bytes()).and_then(|it| Ok((it.open(&access.keys)?.0, it.name)));
        entries.push(opened.map_err(|why| anyhow!("entry {} {why}; nothing was imported", index + 1))?);
    }
    for (entry, name) in entries {
        let verdict = match keyring.get(&name).await {
            Ok(Some(found)) if (&found.entry.values, &found.entry.notes) == (&entry.values, &entry.notes) => "the same",
            Ok(Some(_)) if !overwrite => "differs, and was kept; --overwrite replaces it",
            Err(trouble) if !overwrite => bail!("{trouble}; --overwrite replaces it"),
            _ => keyring.put(&name, &Entry { overrides: overwrite, ..entry }).await.map(|()| "imported")?,
        };
        writeln!(std::io::stdout(), "{name}: {verdict}")?;
    }
    Ok(())
}

async fn forget(keyring: &Keyring, names: &[String]) -> Result<()> {
    for name in names {
        ensure!(keyring.remove(name).await?, "the keyring has no entry {name}; keyring list shows the names");
        writeln!(std::io::stdout(), "{name}: forgotten")?;
    }
    Ok(())
}

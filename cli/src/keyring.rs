//! What `keyring list`, `export`, `import` and `forget` do.
//!
//! The keyring admits only the operator's pod, so this code runs there, as `homelab-operator keyring`. The plugin's
//! commands of the same names start it through the API server.

use std::io::{Read, Write};

use anyhow::{Context, Result, anyhow, bail, ensure};
use homelab_api::keyring::{Entry, EntryRow, HOLDER, Keys, Stored, export_lines, export_trailer};
use serde_json::json;

use crate::terminal;

/// The way to a keyring's entries.
#[allow(async_fn_in_trait, reason = "the commands run on one thread")]
pub trait Keyring {
    /// The keys that entries are encrypted with.
    async fn keys(&self) -> Result<Keys>;
    /// Every entry as it is stored, one on each line.
    async fn lines(&self) -> Result<Vec<u8>>;
    async fn get(&self, name: &str) -> Result<Option<Entry>>;
    /// Stores an entry, which is durable when this returns.
    async fn put(&self, name: &str, entry: &Entry) -> Result<()>;
    /// Removes an entry, and returns whether there was one.
    async fn remove(&self, name: &str) -> Result<bool>;
}

/// The entries in the order of their names, and what is wrong with the files that are none.
async fn stored(keyring: &impl Keyring) -> Result<(Vec<Stored>, Vec<String>)> {
    let text = keyring.lines().await?;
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

/// Prints a row for every entry. It fails after that if a file is too damaged to be an entry.
pub async fn list(keyring: &impl Keyring, json: bool) -> Result<()> {
    let ((entries, problems), keys) = (stored(keyring).await?, keyring.keys().await?);
    let rows = entries.iter().map(|stored| row(stored, &keys));
    if json {
        let damaged = problems.iter().map(|why| EntryRow { problem: Some(why.clone()), ..EntryRow::default() });
        terminal::print_json(&rows.chain(damaged).collect::<Vec<_>>())?;
    } else {
        for EntryRow { name, encrypted, keys, holder, problem } in rows {
            let content = problem.or(holder.map(|holder| format!("held by {holder}")));
            let content = content.unwrap_or_else(|| keys.unwrap_or_default().join(", "));
            let state = if encrypted == Some(true) { "encrypted" } else { "plain" };
            writeln!(std::io::stdout(), "{:<60} {state:<9} {content}", name.unwrap_or_default())?;
        }
    }
    check(&problems)
}

fn row(stored: &Stored, keys: &Keys) -> EntryRow {
    let row = EntryRow { name: Some(stored.name.clone()), encrypted: Some(stored.is_sealed()), ..EntryRow::default() };
    match stored.open(keys) {
        Ok((Entry { values, mut notes, .. }, _)) => {
            EntryRow { keys: Some(values.into_keys().collect()), holder: notes.remove(HOLDER), ..row }
        }
        Err(why) => EntryRow { problem: Some(why), ..row },
    }
}

/// Writes every entry to standard output, and then a line that counts them.
pub async fn export(keyring: &impl Keyring) -> Result<()> {
    let ((entries, problems), keys) = (stored(keyring).await?, keyring.keys().await?);
    let (count, mut out) = (entries.len(), std::io::stdout());
    for mut stored in entries {
        // The entry of an object that is gone is still as it was before the key was set or changed.
        if let Ok((entry, false)) = stored.open(&keys) {
            stored = Stored::seal(&stored.name, &entry, &keys).map_err(|why| anyhow!(why))?;
        }
        writeln!(out, "{}", json!(stored))?;
    }
    writeln!(out, "{}", export_trailer(count))?;
    check(&problems)
}

/// Nothing is written unless the whole file can be read.
pub async fn import(keyring: &impl Keyring, overwrite: bool) -> Result<()> {
    let (mut text, keys) = (String::new(), keyring.keys().await?);
    std::io::stdin().read_to_string(&mut text).context("cannot read the export from standard input")?;
    let lines = export_lines(&text).context("this is not a whole export; nothing was imported")?;
    let mut entries = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let opened = Stored::parse(line.as_bytes()).and_then(|it| Ok((it.open(&keys)?.0, it.name)));
        entries.push(opened.map_err(|why| anyhow!("entry {} {why}; nothing was imported", index + 1))?);
    }
    for (entry, name) in entries {
        let verdict = match keyring.get(&name).await {
            Ok(Some(found)) if (&found.values, &found.notes) == (&entry.values, &entry.notes) => "the same",
            Ok(Some(_)) if !overwrite => "differs, and was kept; --overwrite replaces it",
            Err(error) if !overwrite => bail!("{error}; --overwrite replaces it"),
            _ => keyring.put(&name, &Entry { overrides: overwrite, ..entry }).await.map(|()| "imported")?,
        };
        writeln!(std::io::stdout(), "{name}: {verdict}")?;
    }
    Ok(())
}

pub async fn forget(keyring: &impl Keyring, names: &[String]) -> Result<()> {
    for name in names {
        ensure!(keyring.remove(name).await?, "the keyring has no entry {name}; keyring list shows the names");
        writeln!(std::io::stdout(), "{name}: forgotten")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_names_keys_and_holders_and_never_a_value() {
        let row = |line: &str| json!(row(&Stored::parse(line.as_bytes()).unwrap(), &Keys::default()));
        assert_eq!(
            row(r#"{"format":1,"name":"A/b/c","plain":{"values":{"pin":"MTIz"},"notes":{"holder":"b/c"}}}"#),
            json!({"name": "A/b/c", "encrypted": false, "keys": ["pin"], "holder": "b/c", "problem": null})
        );
        let sealed = row(r#"{"format":1,"name":"A/b/c","sealed":"MTIz"}"#);
        assert_eq!(
            [&sealed["encrypted"], &sealed["problem"]],
            [&json!(true), &json!("is encrypted, and no key is set")]
        );
    }
}

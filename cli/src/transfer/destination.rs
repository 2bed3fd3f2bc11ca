//! Where an export goes.
//!
//! A file is written under another name, and gets its own only once it is whole and on the disk. So a file that has
//! the name can be trusted, and a failed export never spoils the one before it.

use std::{
    fs::File,
    io::{self, ErrorKind, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    low_level::emulate_default_handler,
};
use tokio::{
    io::{AsyncWriteExt, BufWriter},
    signal::unix::{SignalKind, signal},
};

use crate::{cluster::Output, exit::Usage};

const BUFFER: usize = 1 << 20;

#[derive(Debug, clap::Args)]
pub struct DestinationArgs {
    /// Write this file instead of standard output. It appears only once it is whole, and only you can read it
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long, requires = "file")]
    overwrite: bool,
}

pub enum Destination<'a> {
    StandardOutput,
    File { path: &'a Path, overwrite: bool },
}

impl DestinationArgs {
    /// Refuses what would fail in the end, before any work is done.
    pub fn check(&self) -> Result<Destination<'_>> {
        let Some(path) = self.file.as_deref().filter(|path| path.as_os_str() != "-") else {
            let usage = "an export is not written to a terminal. Give --file, or redirect standard output";
            ensure!(!io::stdout().is_terminal(), Usage(usage.into()));
            return Ok(Destination::StandardOutput);
        };
        let shown = path.display();
        match path.symlink_metadata() {
            Ok(found) if !found.is_file() => bail!("{shown} exists and is not an ordinary file"),
            Ok(_) if !self.overwrite => bail!("{shown} exists. Add --overwrite to replace it"),
            Err(cause) if cause.kind() != ErrorKind::NotFound => bail!("cannot write {shown}: {cause}"),
            _ => Ok(Destination::File { path, overwrite: self.overwrite }),
        }
    }
}

impl Destination<'_> {
    pub fn replaces_a_file(&self) -> bool {
        matches!(self, Self::File { path, .. } if path.exists())
    }

    /// Has `fill` write the content. If that fails or is interrupted, no file is left.
    pub async fn write(self, fill: impl AsyncFnOnce(Output<'_>) -> Result<()>) -> Result<()> {
        let Self::File { path, overwrite } = self else {
            let mut out = BufWriter::with_capacity(BUFFER, tokio::io::stdout());
            fill(&mut out).await?;
            return out.flush().await.context("cannot write to standard output");
        };
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let received = tokio::select! {
            outcome = write_file(path, overwrite, fill) => return outcome,
            _ = interrupt.recv() => SIGINT,
            _ = terminate.recv() => SIGTERM,
        };
        // The draft is gone by now. A shell leaves its loop only if the program dies of the signal itself.
        emulate_default_handler(received)?;
        bail!("the export was interrupted")
    }
}

async fn write_file(path: &Path, overwrite: bool, fill: impl AsyncFnOnce(Output<'_>) -> Result<()>) -> Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new().prefix("homelab-export-").suffix(".partial").tempfile_in(folder);
    let (file, draft) = draft.with_context(cannot_write)?.into_parts();
    let mut out = BufWriter::with_capacity(BUFFER, tokio::fs::File::from_std(file));
    fill(&mut out).await?;
    out.flush().await.with_context(cannot_write)?;
    out.get_ref().sync_all().await.with_context(cannot_write)?;
    let named = if overwrite { draft.persist(path) } else { draft.persist_noclobber(path) };
    named.map_err(|failure| failure.error).with_context(cannot_write)?;
    // Some network filesystems cannot sync a directory.
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(cause) if !matches!(cause.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Err(cause).with_context(|| format!("{} is whole, but may not survive a power cut", path.display()))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn a_file_is_replaced_only_on_request_and_only_by_a_whole_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("export");
        let export = async |overwrite, content: &str, whole: bool| {
            let fill = async |out: Output<'_>| {
                out.write_all(content.as_bytes()).await?;
                out.flush().await?;
                ensure!(whole, "cut off");
                Ok(())
            };
            let succeeded = write_file(&path, overwrite, fill).await.is_ok();
            (succeeded, fs::read_to_string(&path).ok(), fs::read_dir(folder.path()).unwrap().count())
        };
        assert_eq!(export(false, "half", false).await, (false, None, 0));
        assert_eq!(export(false, "first", true).await, (true, Some("first".into()), 1));
        assert_eq!(export(false, "second", true).await, (false, Some("first".into()), 1));
        assert_eq!(export(true, "half", false).await, (false, Some("first".into()), 1));
        assert_eq!(export(true, "third", true).await, (true, Some("third".into()), 1));
    }
}

//! Where an import comes from.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncRead;

use crate::exit::Usage;

#[derive(Debug, clap::Args)]
pub struct SourceArgs {
    /// Read this file instead of standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
}

pub struct Source {
    pub reader: Box<dyn AsyncRead + Send + Unpin>,
    /// The number of bytes, if the source is an ordinary file.
    pub length: Option<u64>,
}

impl SourceArgs {
    pub async fn open(&self) -> Result<Source> {
        let Some(path) = self.file.as_ref().filter(|path| path.as_os_str() != "-") else {
            ensure!(!io::stdin().is_terminal(), Usage("give --file, or redirect standard input".into()));
            return Ok(Source { reader: Box::new(tokio::io::stdin()), length: None });
        };
        let file = tokio::fs::File::open(path).await.with_context(|| format!("cannot read {}", path.display()))?;
        let metadata = file.metadata().await?;
        ensure!(!metadata.is_dir(), "{} is a directory", path.display());
        Ok(Source { reader: Box::new(file), length: metadata.is_file().then_some(metadata.len()) })
    }
}

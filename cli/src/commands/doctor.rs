//! `kubectl homelab doctor`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    exit,
    session::{OnNode, Session},
    terminal,
};

pub async fn run(session: &Session, only: &OnNode) -> Result<ExitCode> {
    let nodes = session.nodes(only).await?;
    let answers = nodes.ask(async |node| Ok(vec![node.text(&["doctor"]).await?])).await?;
    for report in &answers.items {
        terminal::say(&report.node)?;
        report.row.lines().try_for_each(|line| terminal::say(format_args!("  {line}")))?;
    }
    Ok(exit::attention_if(answers.is_partial()))
}

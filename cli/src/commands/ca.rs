//! `kubectl homelab ca`.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::{session::Session, terminal};

pub async fn run(session: &Session) -> Result<ExitCode> {
    let mut output = Vec::new();
    session.installation.operator().await?.read_into(&["ca"], &mut output).await?;
    let certificate = String::from_utf8_lossy(&output);
    ensure!(certificate.trim_end().ends_with("-----END CERTIFICATE-----"), "the operator's answer was cut off");
    certificate.lines().try_for_each(terminal::say)?;
    Ok(ExitCode::SUCCESS)
}

//! `kubectl homelab migrate`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::{
    exit::Usage,
    migrate::{self, MigrateArgs},
    session::{Options, Session},
};

pub async fn run(options: &Options, args: &MigrateArgs) -> Result<ExitCode> {
    // Someone who gives -n expects the pods of other namespaces to be left alone.
    if options.namespace.is_some() {
        bail!(Usage("migrate works on the whole cluster, so it takes no --namespace".into()));
    }
    let session = Session::open(options).await?;
    migrate::run(&session.client, args, session.consent).await.map(|()| ExitCode::SUCCESS)
}

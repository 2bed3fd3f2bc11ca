//! `homelab-operator keyring`. This hands the operator's way to the keyring to the commands in `homelab_cli`.

use anyhow::{Context, Result};
use homelab_api::keyring::{Entry, Keys};
use homelab_cli::keyring as commands;
use homelab_operator::keyring::{Keyring, server};

use crate::{
    args::{KeyringArgs, KeyringCommand},
    connect,
};

pub async fn run(args: KeyringArgs) -> Result<()> {
    let open = async || {
        let keyring = Keyring::new(connect().await?, &args.namespace, &args.settings);
        keyring.map(Connection).context("no keyring is set: run this in the operator's pod, or give --keyring-url")
    };
    match args.command {
        KeyringCommand::Serve(args) => server::run(args).await,
        KeyringCommand::List { json } => commands::list(&open().await?, json).await,
        KeyringCommand::Export => commands::export(&open().await?).await,
        KeyringCommand::Import { overwrite } => {
            let keyring = open().await?;
            commands::import(&keyring, overwrite).await?;
            Ok(keyring.0.end_loss(overwrite).await?)
        }
        KeyringCommand::Forget { names } => commands::forget(&open().await?, &names).await,
    }
}

struct Connection(Keyring);

impl commands::Keyring for Connection {
    async fn keys(&self) -> Result<Keys> {
        Ok(self.0.keys().await?)
    }

    async fn lines(&self) -> Result<Vec<u8>> {
        self.0.lines().await?.context("the keyring changed meanwhile; try again")
    }

    async fn get(&self, name: &str) -> Result<Option<Entry>> {
        Ok(self.0.get(name).await?.map(|found| found.entry))
    }

    async fn put(&self, name: &str, entry: &Entry) -> Result<()> {
        Ok(self.0.put_unbounded(name, entry).await?)
    }

    async fn remove(&self, name: &str) -> Result<bool> {
        Ok(self.0.remove(name).await?)
    }
}

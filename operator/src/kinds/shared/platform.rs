//! The flags and the keyring, which a kind reaches through its pass.

use homelab_api::ObjectName;

use crate::{
    keyring::{self, Contender, DurableSecret, Keyring},
    runtime::{Outcome, PassWith},
    settings::Settings,
};

/// What the passes of all kinds share.
pub struct Platform {
    pub settings: Settings,
    /// This is `None` if the keyring is switched off.
    pub keyring: Option<Keyring>,
}

/// The pass that a kind gets. It has the methods of the runtime's pass, and those below.
pub type Pass = PassWith<Platform>;

impl Pass {
    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub fn keyring(&self) -> Option<&Keyring> {
        self.shared.keyring.as_ref()
    }

    /// Reads the object's Secret whose values must outlive the cluster. An object can have only one.
    pub async fn durable_secret(&self, name: &ObjectName) -> Outcome<DurableSecret<'_>> {
        DurableSecret::read(self, self.keyring(), name).await
    }

    /// The key `password` of a durable Secret, which is generated if need be. It may be used once this returns.
    pub async fn durable_password(&self, name: &ObjectName) -> Outcome<String> {
        let durable = self.durable_secret(name).await?;
        let password = durable.kept_or_new("password")?;
        durable.record([("password", &password)], []).await.map(|()| password)
    }

    /// Decides which of the objects that want `name` gets it.
    pub async fn settle_name(&self, name: &str, contenders: &[Contender]) -> Outcome<ObjectName> {
        keyring::settle_name(self, self.keyring(), name, contenders).await
    }
}

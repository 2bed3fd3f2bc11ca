//! The contents of a Secret that guard kept data, and so must outlive the cluster.
//!
//! The Secret is the truth while it exists. The keyring fills in what it lacks, and follows its edits.

use std::{cell::Cell, collections::BTreeMap, sync::atomic::Ordering};

use k8s_openapi::ByteString;

use super::{Halt, Outcome, Pass};
use crate::{
    keyring::{Entry, Found, Trouble},
    secret::{self, Values},
    types::ObjectName,
};

pub struct Lasting<'a> {
    pass: &'a Pass,
    /// What the Secret has, and then what the keyring has.
    pub values: Values,
    /// What the Secret has.
    pub live: Values,
    stored: Result<Option<Found>, Trouble>,
    generated: Cell<bool>,
}

impl From<Trouble> for Halt {
    fn from(trouble: Trouble) -> Self {
        match &trouble {
            Trouble::Away(_) => Self::polling("KeyringUnavailable", trouble.to_string()),
            Trouble::Unreadable(name, _) => Self::polling(
                "KeyringUnreadable",
                format!("{trouble}. To go on without it: homelab-operator keyring forget {name}"),
            ),
        }
    }
}

impl Pass {
    /// Like [`Pass::own_secret`]. An object has at most one such Secret.
    pub async fn lasting_secret(&self, name: &ObjectName) -> Outcome<Lasting<'_>> {
        let live = self.own_secret(name).await?;
        let stored = match &self.context.keyring {
            Some(keyring) => keyring.get(&self.entry_name()).await,
            None => Ok(None),
        };
        let values = match &stored {
            Ok(Some(found)) => live.clone().completed_by(&found.entry),
            _ => live.clone(),
        };
        Ok(Lasting { pass: self, values, live, stored, generated: Cell::new(false) })
    }

    /// The key `password` of a Secret, which may be used once this returns.
    pub async fn lasting_password(&self, name: &ObjectName) -> Outcome<String> {
        let lasting = self.lasting_secret(name).await?;
        let password = lasting.kept_or_new("password")?;
        lasting.record([("password", &password)], []).await.map(|()| password)
    }

    fn entry_name(&self) -> String {
        let owner = self.owner().address;
        format!("{}/{}", owner.kind.kind, owner.object)
    }
}

impl Lasting<'_> {
    /// Fails unless it is certain that the keyring has no value, and has [`Lasting::record`] insist.
    pub fn begin_generating(&self) -> Outcome {
        self.generated.set(true);
        self.stored.as_ref().map(drop).map_err(|trouble| trouble.clone().into())
    }

    pub fn generate(&self) -> Outcome<String> {
        self.begin_generating().map(|()| secret::token())
    }

    pub fn kept_or_new(&self, key: &str) -> Outcome<String> {
        self.values.text(key)?.map_or_else(|| self.generate(), |value| Ok(value.into()))
    }

    /// Comes before anything that uses the values. Only new ones must get through; the rest can wait for a
    /// later pass.
    pub async fn record<'a>(
        &self,
        values: impl IntoIterator<Item = (&'a str, impl AsRef<[u8]>)>,
        notes: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Outcome {
        if let Err(trouble @ Trouble::Unreadable(..)) = &self.stored {
            // The Secret works, so nothing else would tell of this before the rebuild that needs the entry.
            let Halt { reason, message, .. } = trouble.clone().into();
            self.pass.announce(reason, message, true).await;
        }
        let (Some(keyring), Ok(stored)) = (&self.pass.context.keyring, &self.stored) else { return Ok(()) };
        let values: BTreeMap<String, _> =
            values.into_iter().map(|(key, value)| (key.into(), ByteString(value.as_ref().into()))).collect();
        let notes: BTreeMap<String, String> = notes.into_iter().map(|(key, note)| (key.into(), note.into())).collect();
        let followed = values.iter().all(|(key, value)| self.live.bytes(key).unwrap_or_default() == value.0)
            && notes.iter().all(|(key, note)| self.live.annotation(key) == Some(note));
        let entry =
            Entry { values, notes, overrides: !followed && stored.as_ref().is_some_and(|it| it.entry.overrides) };
        // Until a pass has seen the Secret follow, the entry would undo any edit of it.
        self.pass.looks_again.store(entry.overrides, Ordering::Relaxed);
        if stored.as_ref().is_some_and(|found| found.current && found.entry == entry) {
            return Ok(());
        }
        match keyring.put(&self.pass.entry_name(), &entry).await {
            Err(trouble) if self.generated.get() => Err(trouble.into()),
            written => written.inspect_err(|trouble| tracing::warn!("{trouble}")).or(Ok(())),
        }
    }
}

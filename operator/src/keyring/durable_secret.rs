//! The contents of a Secret that guard kept data, and so must outlive the cluster.
//!
//! The Secret is the truth while it exists. The keyring fills in what it lacks, and follows its edits.

use std::{cell::Cell, collections::BTreeMap};

use homelab_api::{ObjectName, Reason, keyring::Entry};
use k8s_openapi::ByteString;

use super::{Found, Keyring, KeyringError};
use crate::runtime::{
    Halt, Outcome, Pass,
    secret::{self, Values},
};

pub struct DurableSecret<'a> {
    pass: &'a Pass,
    keyring: Option<&'a Keyring>,
    /// What the Secret has, and then what the keyring has.
    pub values: Values,
    /// What the Secret has.
    pub live: Values,
    stored: Result<Option<Found>, KeyringError>,
    generated: Cell<bool>,
}

impl From<KeyringError> for Halt {
    fn from(error: KeyringError) -> Self {
        match &error {
            KeyringError::Away(_) => Self::polling(Reason::KeyringUnavailable, error.to_string()),
            KeyringError::Unreadable(name, _) => Self::polling(
                Reason::KeyringUnreadable,
                format!("{error}. To go on without it: kubectl homelab keyring forget {name}"),
            ),
        }
    }
}

/// Completes a Secret's values with what the keyring remembers for each key that is missing.
///
/// The annotations of a Secret that exists say what was done to its values, so they are not mixed with remembered ones.
pub fn completed(mut values: Values, entry: &Entry) -> Values {
    for (key, value) in &entry.values {
        if entry.overrides || values.bytes(key).is_none() {
            values.insert(key, &value.0);
        }
    }
    if entry.overrides || !values.exists() {
        entry.notes.iter().for_each(|(key, note)| values.annotate(key, note));
    }
    values
}

fn entry_name(pass: &Pass) -> String {
    let owner = pass.owner().address;
    format!("{}/{}", owner.kind.kind, owner.object)
}

impl<'p> DurableSecret<'p> {
    /// Reads the Secret as [`Pass::own_secret`] does, and its entry in the keyring. The entry is named after the
    /// pass's object, so an object can have only one durable Secret.
    pub async fn read(pass: &'p Pass, keyring: Option<&'p Keyring>, name: &ObjectName) -> Outcome<Self> {
        let live = pass.own_secret(name).await?;
        let stored = match keyring {
            Some(keyring) => keyring.get(&entry_name(pass)).await,
            None => Ok(None),
        };
        let values = match &stored {
            Ok(Some(found)) => completed(live.clone(), &found.entry),
            _ => live.clone(),
        };
        Ok(Self { pass, keyring, values, live, stored, generated: Cell::new(false) })
    }

    /// Fails unless it is certain that the keyring has no value, and has [`DurableSecret::record`] insist.
    pub fn begin_generating(&self) -> Outcome {
        self.generated.set(true);
        self.stored.as_ref().map(drop).map_err(|error| error.clone().into())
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
        if let Err(error @ KeyringError::Unreadable(..)) = &self.stored {
            // The Secret works, so nothing else would tell of this before the rebuild that needs the entry.
            let halt = Halt::from(error.clone());
            self.pass.announce(halt.reason, halt.message(), true).await;
        }
        let (Some(keyring), Ok(stored)) = (self.keyring, &self.stored) else { return Ok(()) };
        let values: BTreeMap<String, _> =
            values.into_iter().map(|(key, value)| (key.into(), ByteString(value.as_ref().into()))).collect();
        let notes: BTreeMap<String, String> = notes.into_iter().map(|(key, note)| (key.into(), note.into())).collect();
        let followed = values.iter().all(|(key, value)| self.live.bytes(key).unwrap_or_default() == value.0)
            && notes.iter().all(|(key, note)| self.live.annotation(key) == Some(note));
        let entry =
            Entry { values, notes, overrides: !followed && stored.as_ref().is_some_and(|it| it.entry.overrides) };
        // Until a pass has seen the Secret follow, the entry would undo any edit of it.
        self.pass.set_looks_again(entry.overrides);
        if stored.as_ref().is_some_and(|found| found.current && found.entry == entry) {
            return Ok(());
        }
        match keyring.put(&entry_name(self.pass), &entry).await {
            Err(error) if self.generated.get() => Err(error.into()),
            written => written.inspect_err(|error| tracing::warn!("{error}")).or(Ok(())),
        }
    }
}

//! A Secret whose values must outlive the cluster, because kept data cannot be opened without them.
//!
//! While the Secret exists, its values count. The keyring fills in those that it lacks, and records any edit of it.

use std::{cell::Cell, collections::BTreeMap};

use homelab_api::{
    ObjectName, Reason,
    keyring::{Entry, Loss},
};
use k8s_openapi::ByteString;

use super::{Found, Keyring, KeyringError};
use crate::runtime::{
    Halt, Outcome, Pass,
    secret::{self, Values},
};

pub struct DurableSecret<'a> {
    pass: &'a Pass,
    keyring: Option<&'a Keyring>,
    /// The Secret's values, completed by those in the keyring.
    pub values: Values,
    /// The Secret's own values.
    pub live: Values,
    stored: Result<Option<Found>, KeyringError>,
    /// Set while the keyring may lack a former value.
    loss: Option<KeyringError>,
    generated: Cell<bool>,
}

impl From<KeyringError> for Halt {
    fn from(error: KeyringError) -> Self {
        match &error {
            KeyringError::Away(_) => Self::polling(Reason::KeyringUnavailable, error.to_string()),
            KeyringError::Full(..) => Self::stalled(Reason::KeyringFull, error.to_string()),
            KeyringError::Lost { .. } => Self::stalled(Reason::KeyringReplaced, error.to_string()),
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

fn is_older(loss: &Option<KeyringError>) -> bool {
    matches!(loss, Some(KeyringError::Lost { loss: Loss::Older, .. }))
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
        let (stored, loss) = match keyring {
            Some(keyring) => match (keyring.get(&entry_name(pass)).await, keyring.check_whole().await) {
                (_, Err(away @ KeyringError::Away(_))) => (Err(away), None),
                (stored, whole) => (stored, whole.err()),
            },
            None => (Ok(None), None),
        };
        let values = match &stored {
            _ if is_older(&loss) => live.clone(),
            Ok(Some(found)) => completed(live.clone(), &found.entry),
            _ => live.clone(),
        };
        Ok(Self { pass, keyring, values, live, stored, loss, generated: Cell::new(false) })
    }

    /// Announces that a new value is about to be made. It fails if the keyring could not be read or has lost entries,
    /// because there may be a former value. Afterwards [`DurableSecret::record`] fails unless the new value is stored.
    pub fn begin_generating(&self) -> Outcome {
        self.generated.set(true);
        self.stored.as_ref().err().or(self.loss.as_ref()).map_or(Ok(()), |error| Err(error.clone().into()))
    }

    pub fn generate(&self) -> Outcome<String> {
        self.begin_generating().map(|()| secret::token())
    }

    pub fn kept_or_new(&self, key: &str) -> Outcome<String> {
        self.values.text(key)?.map_or_else(|| self.generate(), |value| Ok(value.into()))
    }

    /// Stores the values in the keyring. Call it before anything uses them. It fails only if newly generated values
    /// cannot be stored, because the others can wait for a later pass.
    pub async fn record<'a>(
        &self,
        values: impl IntoIterator<Item = (&'a str, impl AsRef<[u8]>)>,
        notes: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Outcome {
        if let Err(error @ KeyringError::Unreadable(..)) = &self.stored {
            // The Secret still works, so without this Event the user would first hear of the bad entry in the rebuild
            // that needs it.
            let halt = Halt::from(error.clone());
            self.pass.announce(halt.reason, halt.message(), true).await;
        }
        let (Some(keyring), Ok(stored)) = (self.keyring, &self.stored) else { return Ok(()) };
        // The entry may be from an import that is about to end the loss, and the Secret has yet to follow it.
        if is_older(&self.loss) && stored.as_ref().is_some_and(|found| found.entry.overrides) {
            return Ok(());
        }
        let values: BTreeMap<String, _> =
            values.into_iter().map(|(key, value)| (key.into(), ByteString(value.as_ref().into()))).collect();
        let notes: BTreeMap<String, String> = notes.into_iter().map(|(key, note)| (key.into(), note.into())).collect();
        let followed = values.iter().all(|(key, value)| self.live.bytes(key).unwrap_or_default() == value.0)
            && notes.iter().all(|(key, note)| self.live.annotation(key) == Some(note));
        let entry =
            Entry { values, notes, overrides: !followed && stored.as_ref().is_some_and(|it| it.entry.overrides) };
        // An overriding entry undoes every edit of the Secret, so another pass must soon see that the Secret has
        // followed.
        self.pass.set_looks_again(entry.overrides);
        if stored.as_ref().is_some_and(|found| found.current && found.entry == entry) {
            return Ok(());
        }
        // Encryption makes an entry longer, and a full share must not keep it readable.
        let written = match stored.as_ref().is_some_and(|found| found.entry == entry) {
            true => keyring.put_unbounded(&entry_name(self.pass), &entry).await,
            false => keyring.put(&entry_name(self.pass), &entry).await,
        };
        match written {
            Err(error) if self.generated.get() => Err(error.into()),
            Err(error @ KeyringError::Full(..)) => {
                let warning = format!("The Secret works, but would not come back after a rebuild: {error}");
                self.pass.announce(Reason::KeyringFull, warning, true).await;
                Ok(())
            }
            written => written.inspect_err(|error| tracing::warn!("{error}")).or(Ok(())),
        }
    }
}

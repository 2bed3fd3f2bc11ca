//! What is known of a database apart from its server: an entry in the keyring, and the object's status.

use homelab_api::{
    ObjectName,
    keyring::Entry,
    kinds::postgres_database::{Facts, Lineage},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    keyring::{Keyring, KeyringError},
    kinds::Pass,
    runtime::{Halt, Outcome},
};

/// The note of the entry that holds the record, as JSON.
const NOTE: &str = "lineage";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub state: State,
    /// The database's system identifier and OID when it was last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    #[serde(flatten)]
    pub lineage: Lineage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// No database of this name is known.
    #[default]
    New,
    Live,
    /// Its object was deleted with `deletionPolicy: Delete`. The record has an id only if the database was dropped.
    Deleted,
}

/// A database's entry in the keyring.
pub struct Memory<'a> {
    keyring: Option<&'a Keyring>,
    name: String,
    /// The record, and whether it is stored as it would be now.
    stored: Result<(Record, bool), KeyringError>,
}

impl<'a> Memory<'a> {
    /// Call this before the password is first stored. Releases that kept no records did keep the password, so a password
    /// without a record shows that a database existed.
    pub async fn read(pass: &'a Pass, object: &ObjectName) -> Self {
        let (keyring, name) = (pass.keyring(), format!("Database/{object}"));
        let read = async |keyring: &Keyring| {
            if let Some(found) = keyring.get(&name).await? {
                let record =
                    parse(&found.entry).ok_or_else(|| KeyringError::Unreadable(name.clone(), "is damaged".into()))?;
                return Ok((record, found.current && !found.entry.overrides));
            }
            match keyring.get(&format!("PostgresDatabase/{object}")).await {
                Ok(None) => {
                    // A keyring that has lost entries may have had this one, and an import must still find its place free.
                    keyring.check_whole().await?;
                    keyring.put(&name, &entry(&Record::default())).await.map(|()| (Record::default(), true))
                }
                Ok(Some(_)) | Err(KeyringError::Unreadable(..)) => {
                    Ok((Record { state: State::Live, ..Record::default() }, false))
                }
                Err(error) => Err(error),
            }
        };
        let stored = match keyring {
            Some(keyring) => read(keyring).await,
            None => Ok((Record::default(), true)),
        };
        Self { keyring, name, stored }
    }

    /// Fails if there is a keyring and it has not answered.
    pub fn check(&self) -> Outcome {
        self.stored.as_ref().map(drop).map_err(|error| error.clone().into())
    }

    /// The newest that is known. While the keyring does not answer the status is enough, if it has an id.
    pub async fn known(&self, pass: &Pass, facts: &Facts) -> Outcome<Record> {
        match &self.stored {
            Ok((record, _)) => Ok(newer(record, facts)),
            Err(error) if facts.database_id.is_none() => Err(error.clone().into()),
            Err(error) => {
                if matches!(error, KeyringError::Unreadable(..)) {
                    let halt = Halt::from(error.clone());
                    pass.announce(halt.reason, halt.message(), true).await;
                }
                Ok(newer(&Record::default(), facts))
            }
        }
    }

    /// Stores the record if it differs. An entry that could not be read is left as it is. The namespace's share was
    /// checked when the database got its first entry, and a full share must not keep the record behind.
    pub async fn save(&self, record: &Record) -> Outcome {
        match (self.keyring, &self.stored) {
            (Some(keyring), Ok((stored, current))) if stored != record || !current => {
                Ok(keyring.put_unbounded(&self.name, &entry(record)).await?)
            }
            _ => Ok(()),
        }
    }

    /// Records that the user has given the database up, so that a new one of its name may start empty.
    pub async fn save_deletion(&self, facts: &Facts, dropped: bool) -> Outcome {
        let known = match &self.stored {
            Ok((record, _)) => newer(record, facts).lineage,
            Err(away @ KeyringError::Away(_)) => return Err(away.clone().into()),
            Err(_) => return Ok(()),
        };
        let lineage =
            Lineage { id: known.id.filter(|_| dropped), incarnation: known.incarnation, ..Lineage::default() };
        self.save(&Record { state: State::Deleted, identity: None, lineage }).await
    }
}

fn parse(entry: &Entry) -> Option<Record> {
    serde_json::from_str(entry.notes.get(NOTE)?).ok()
}

fn entry(record: &Record) -> Entry {
    Entry { notes: [(NOTE.into(), json!(record).to_string())].into(), ..Entry::default() }
}

fn newer(record: &Record, facts: &Facts) -> Record {
    let (incarnation, revision) = (facts.incarnation.unwrap_or(0), facts.revision.unwrap_or(0));
    let recorded = &record.lineage;
    let is_behind =
        recorded.incarnation < incarnation || (recorded.id == facts.database_id && recorded.revision < revision);
    if facts.database_id.is_none() || (record.state == State::Live && recorded.id.is_some() && !is_behind) {
        return record.clone();
    }
    let Facts { database_id: id, replaces, restored, earlier_restores, restored_from, .. } = facts.clone();
    let lineage =
        Lineage { id, incarnation, revision, seen: None, replaces, restored, earlier_restores, restored_from };
    Record { state: State::Live, identity: None, lineage }
}

/// Copies a lineage to the status.
pub fn show(lineage: &Lineage, facts: &mut Facts) {
    let Lineage { id, incarnation, revision, replaces, restored, earlier_restores, restored_from, .. } =
        lineage.clone();
    (facts.database_id, facts.incarnation, facts.revision) = (id, Some(incarnation), Some(revision));
    (facts.replaces, facts.restored, facts.restored_from) = (replaces, restored, restored_from);
    facts.earlier_restores = earlier_restores;
}

#[cfg(test)]
mod tests {
    use homelab_api::keyring::{Keys, Stored};

    use super::*;

    /// Never regenerate this line: it is what keyrings hold.
    #[test]
    fn a_stored_record_opens() {
        let line = br#"{"format":1,"name":"Database/a/b","plain":{"values":{},"notes":{"lineage":"{\"state\":\"live\",\"identity\":\"1/7\",\"id\":\"db-2\",\"incarnation\":2,\"revision\":5,\"seen\":{\"time\":9,\"started\":8,\"writes\":7},\"replaces\":\"db-1\",\"restored\":\"restore-1\",\"restoredFrom\":\"h/c/a_b/d\"}"}}}"#;
        let stored = Stored::parse(line).unwrap().open(&Keys::default()).unwrap().0;
        let record = parse(&stored).unwrap();
        assert_eq!((record.state, record.lineage.incarnation, record.lineage.revision), (State::Live, 2, 5));
        assert_eq!(json!(record), serde_json::from_str::<serde_json::Value>(&stored.notes[NOTE]).unwrap());
    }

    #[test]
    fn the_status_counts_only_where_it_knows_more_than_the_keyring() {
        let record = |state, id: Option<&str>, incarnation| Record {
            state,
            identity: None,
            lineage: Lineage { id: id.map(Into::into), incarnation, ..Lineage::default() },
        };
        let facts = Facts { database_id: Some("status".into()), incarnation: Some(2), ..Facts::default() };
        let id = |record| newer(&record, &facts).lineage.id.unwrap();
        assert_eq!([2, 3].map(|number| id(record(State::Live, Some("keyring"), number))), ["keyring"; 2]);
        let behind = [Record::default(), record(State::Live, None, 0), record(State::Live, Some("keyring"), 1)];
        assert_eq!(behind.map(id), ["status"; 3]);

        // Revisions order only the copies of one database.
        let later = Facts { revision: Some(7), ..facts.clone() };
        let revision = |id| newer(&record(State::Live, Some(id), 2), &later).lineage.revision;
        assert_eq!(["status", "keyring"].map(revision), [7, 0]);
    }
}

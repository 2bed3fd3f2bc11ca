//! Decides who gets a name, such as a host name, that several objects want.
//!
//! An object that holds the name keeps it. Otherwise the oldest object gets it. A rebuilt cluster makes its objects in
//! a new order, so the keyring remembers the holder, and that holder comes before the oldest.

use homelab_api::{
    ObjectName, Reason,
    keyring::{Entry, HOLDER, NAME_PREFIX},
    values::Rank,
};

use super::{Found, Keyring, KeyringError};
use crate::runtime::{Halt, Outcome, Pass};

const CLUSTER: &str = "cluster";
/// The note that says that no other object has wanted the name.
const UNCONTESTED: &str = "uncontested";

pub struct Contender {
    pub holds: bool,
    pub rank: Rank,
}

struct Memory<'a> {
    keyring: &'a Keyring,
    cluster: String,
    found: Option<Found>,
}

/// Returns the winner among the objects that want `name`, such as `host/wiki.example.com`. `contenders` must not be
/// empty.
pub async fn settle_name(
    pass: &Pass,
    keyring: Option<&Keyring>,
    name: &str,
    contenders: &[Contender],
) -> Outcome<ObjectName> {
    let (entry_name, owner) = (format!("{NAME_PREFIX}{name}"), pass.owner().address.object);
    let Some(first) = contenders.iter().min_by_key(|it| (!it.holds, &it.rank)) else { return Ok(owner) };
    let mut winner = first.rank.1.clone();
    let Some(keyring) = keyring else { return Ok(winner) };
    let recall =
        async { Ok(Memory { keyring, found: keyring.get(&entry_name).await?, cluster: keyring.cluster().await? }) };
    let memory = match recall.await {
        Ok(memory) => memory,
        Err(KeyringError::Away(_)) if keyring.was_reached() => return Ok(winner),
        Err(_) if first.holds => return Ok(winner),
        Err(error) => return Err(error.into()),
    };
    if let Some(holder) = memory.note(HOLDER).filter(|_| !first.holds) {
        match contenders.iter().find(|it| it.rank.1.to_string() == holder) {
            Some(returned) => winner = returned.rank.1.clone(),
            // An uncontested holder may have been deleted long ago, so its own namespace need not wait for it.
            None if memory.note(UNCONTESTED).is_some() && holder.split('/').next() == Some(&winner.namespace) => {}
            None if memory.note(CLUSTER) != Some(&memory.cluster) => {
                let cure = format!("apply that, or run kubectl homelab keyring forget {entry_name}");
                return Err(Halt::stalled(
                    Reason::Conflict,
                    format!("{name} was {holder}'s before the rebuild; {cure}"),
                ));
            }
            None => {}
        }
    }
    if let Err(error) = memory.update(&entry_name, &winner, contenders.len() > 1).await {
        tracing::warn!("{error}");
    }
    Ok(winner)
}

impl Memory<'_> {
    fn note(&self, key: &str) -> Option<&str> {
        self.found.as_ref()?.entry.notes.get(key).map(String::as_str)
    }

    /// Records who holds the name. It stays contested when the holder's rivals go, because they may only be late.
    async fn update(&self, name: &str, winner: &ObjectName, has_rivals: bool) -> Result<(), KeyringError> {
        let holder = winner.to_string();
        let contested = has_rivals || (self.note(HOLDER) == Some(&holder) && self.note(UNCONTESTED).is_none());
        let notes = [(HOLDER.into(), holder), (CLUSTER.into(), self.cluster.clone())];
        let notes = notes.into_iter().chain((!contested).then(|| (UNCONTESTED.into(), "true".into()))).collect();
        let entry = Entry { notes, ..Entry::default() };
        match &self.found {
            Some(found) if found.current && found.entry == entry => Ok(()),
            _ => self.keyring.put_for(&winner.namespace, name, &entry).await,
        }
    }
}

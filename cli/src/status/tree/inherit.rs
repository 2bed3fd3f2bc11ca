//! Takes the tick from whatever stands on a volume whose data is in doubt. A server can go on answering from memory or
//! from files that it has open, so the operator may still call it Ready.

use std::collections::{HashMap, HashSet};

use homelab_api::{
    Address,
    cause::{self, Cause},
    summary::{State, Summary, Tier},
};

use super::{Facts, Index};

/// The objects that call themselves Ready but stand on such a volume, each as it is to be shown instead.
pub fn from_volumes(facts: &Facts) -> HashMap<Address, Summary> {
    let items: Vec<_> = facts.items.iter().collect();
    let mut claims: Vec<_> = items.iter().filter(|item| item.data_in_doubt).collect();
    claims.sort_by_key(|claim| (claim.state != State::Stalled, claim.name()));
    let (index, mut inherited) = (Index::new(facts, &items, false), HashMap::new());
    for claim in claims {
        let Some(&maker) = index.makers.get(&claim.address) else { continue };
        // A server's other claims, such as the one for its dumps, are no concern of those who use the server.
        let reaches_users = maker.unlabelled_claim.as_ref().is_none_or(|data| data == claim.name());
        let (mut pending, mut seen) = (vec![maker], HashSet::new());
        while let Some(item) = pending.pop() {
            if !seen.insert(&item.address) {
                continue;
            }
            pending.extend(index.makers.get(&item.address));
            if reaches_users && item.tier != Tier::Environment {
                pending.extend(
                    items.iter().filter(|user| index.provider(user).is_some_and(|it| it.address == item.address)),
                );
            }
            if item.state.is_fine() {
                let causes = vec![Cause::waiting_for(&claim.address, cause::message(&claim.causes), &[])];
                let shown = Summary { state: claim.state, reason: None, causes, ..item.clone() };
                inherited.entry(item.address.clone()).or_insert(shown);
            }
        }
    }
    inherited
}

//! How much of the keyring each namespace has. Entries outlive their objects, so without a bound one app could fill it.

use std::collections::HashMap;

const MOST_ENTRIES: usize = 2000;
const MOST_MEBIBYTES: usize = 4;

/// What one entry takes up.
pub struct Size {
    /// This is `None` for an entry that counts against no namespace.
    pub namespace: Option<String>,
    pub bytes: usize,
}

/// The size of each entry, by its id.
#[derive(Default)]
pub struct Shares(pub HashMap<String, Size>);

impl Shares {
    /// Fails if this write would take its namespace over a limit. One that makes nothing larger always passes.
    pub fn check(&self, id: &str, new: &Size) -> Result<(), String> {
        let Some(namespace) = &new.namespace else { return Ok(()) };
        let is_its = |size: &&Size| size.namespace == new.namespace;
        let (entries, bytes) = self.0.values().filter(is_its).fold((0, 0), |(n, sum), size| (n + 1, sum + size.bytes));
        let old = self.0.get(id).filter(is_its).map(|size| size.bytes);
        if old.is_none() && entries >= MOST_ENTRIES {
            return Err(format!("namespace {namespace} may have {MOST_ENTRIES} entries, and has {entries}"));
        }
        let growth = new.bytes.saturating_sub(old.unwrap_or(0));
        if growth > 0 && bytes + growth > MOST_MEBIBYTES << 20 {
            return Err(format!(
                "namespace {namespace} may use {MOST_MEBIBYTES} MiB, and this would take it over that"
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_share_stops_only_the_growth_of_its_own_namespace() {
        let size = |namespace: &str, bytes| Size { namespace: Some(namespace.into()), bytes };
        let mut shares = Shares((0..MOST_ENTRIES).map(|id| (id.to_string(), size("many", 100))).collect());
        shares.0.insert("big".into(), size("large", 5 << 20));
        assert!(shares.check("new", &size("many", 1)).unwrap_err().contains("2000 entries"));
        assert!(shares.check("new", &size("large", 1)).unwrap_err().contains("4 MiB"));
        assert!(shares.check("big", &size("large", 6 << 20)).is_err() && shares.check("0", &size("large", 1)).is_err());
        for (id, size) in [("0", size("many", 200)), ("big", size("large", 5 << 20)), ("new", size("other", 4 << 20))] {
            assert_eq!(shares.check(id, &size), Ok(()), "{id}");
        }
    }
}

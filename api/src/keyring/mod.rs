//! The keyring's stored format, and what its commands print.

mod entry;
mod loss;

pub use entry::{Entry, Keys, Stored};
pub use loss::{LOSS, Loss, TOKEN_SECRET};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What the entry of a name, such as a host name, starts with.
pub const NAME_PREFIX: &str = "Name/";
/// The note in a name's entry that says which object holds the name.
pub const HOLDER: &str = "holder";

/// A row of `keyring list --json`. It never holds a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryRow {
    /// This is `None` for a file that is too damaged to say.
    pub name: Option<String>,
    pub encrypted: Option<bool>,
    /// The keys of the Secret that the entry remembers.
    pub keys: Option<Vec<String>>,
    /// The object that holds the name, if this is the entry of a name.
    pub holder: Option<String>,
    /// Why the entry cannot be read, as words that follow its name.
    pub problem: Option<String>,
}

/// The last line of an export. It counts the entries, so that a file which was cut off is known as such.
pub fn export_trailer(entries: usize) -> Value {
    json!({"entries": entries})
}

/// The lines of an export that hold its entries, or `None` if the export is not whole.
pub fn export_lines(text: &str) -> Option<Vec<&str>> {
    let mut lines: Vec<_> =
        text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty()).collect();
    let last: Value = serde_json::from_str(lines.pop()?).ok()?;
    (last == export_trailer(lines.len())).then_some(lines)
}

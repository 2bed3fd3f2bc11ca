//! Why an object is not Ready, as data.
//!
//! The Ready condition's message is for people, and is the messages of the causes joined together. Programs read the
//! causes, so that none of them has to take that message apart.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Address, ObjectId, values::names::digest};

/// What stands between two causes in a message.
pub const SEPARATOR: &str = "; ";
/// More than any real chain of causes needs. Without a limit, two objects that wait for each other would add to each
/// other's lists for ever.
const MOST_REPEATS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    /// This cause's part of the Ready condition's message.
    pub message: String,
    /// The object that is not ready, if the trouble lies in another one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<ObjectId>,
    /// Hashes of the other objects' messages that this one passes on. The operator uses them to say nothing twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<String>,
}

/// A cause that lies in the object itself.
impl<T: Into<String>> From<T> for Cause {
    fn from(message: T) -> Self {
        Self { message: message.into(), waits_for: None, repeats: Vec::new() }
    }
}

impl Cause {
    /// A cause that lies in another object. `theirs` are that object's causes, with which `message` ends.
    pub fn waiting_for(object: &Address, message: String, theirs: &[Self]) -> Self {
        Self { message, waits_for: Some(object.id()), repeats: endings(theirs) }
    }
}

/// The message that these causes make together.
pub fn message(causes: &[Cause]) -> String {
    causes.iter().map(|cause| &*cause.message).collect::<Vec<_>>().join(SEPARATOR)
}

/// The causes in an object's status. Other projects and older operators record none, and then the Ready condition's
/// `message` is the only one.
pub fn recorded(status: &Value, message: &str) -> Vec<Cause> {
    let causes = Vec::<Cause>::deserialize(&status["causes"]).unwrap_or_default();
    if causes.is_empty() { vec![message.into()] } else { causes }
}

/// Whether `later` ends by saying what `earlier` says, itself or by passing on what another object says.
pub fn repeats(later: &[Cause], earlier: &[Cause]) -> bool {
    endings(later).contains(&digest(message(earlier)))
}

/// Hashes of the whole message, of its last cause's part, and of all that this part passes on.
fn endings(causes: &[Cause]) -> Vec<String> {
    let Some(last) = causes.last() else { return Vec::new() };
    let whole = (causes.len() > 1).then(|| digest(message(causes)));
    whole.into_iter().chain([digest(&last.message)]).chain(last.repeats.clone()).take(MOST_REPEATS).collect()
}

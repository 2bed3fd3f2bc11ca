//! Paths that cannot leave a pool.

use std::{
    fmt,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The directory in each pool that holds the driver's own files.
pub const RESERVED: &str = ".homelab";

/// The character before a sibling's suffix. No [`Segment`] may hold it, so no claim can have a sibling's name.
const SIBLING_MARK: char = '+';
const NAME_MAX: usize = 255;

/// A name from a request that is safe as one directory name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Segment(String);

impl Segment {
    pub fn parse(what: &str, name: &str) -> Result<Self> {
        let problem = if name.is_empty() {
            "is empty"
        } else if name.len() > NAME_MAX {
            "is longer than 255 bytes"
        } else if name.starts_with('.') || name.contains("..") {
            "starts with \".\" or holds \"..\""
        } else if name.contains(|c: char| c == '/' || c == SIBLING_MARK || c.is_control()) {
            "holds \"/\", \"+\" or a control character"
        } else {
            return Ok(Self(name.into()));
        };
        Err(Error::Invalid(format!("{what} {name:?} cannot name a directory: it {problem}")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Segment {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        Self::parse("name", &name)
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A path relative to a pool, outside its reserved directory. The empty path is the pool itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PoolPath(String);

impl PoolPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn join(&self, name: &Segment) -> Self {
        self.child(name.as_str())
    }

    /// Appends a name that was read from a directory. Returns `None` if no volume can have the resulting path.
    pub fn step(&self, name: &str) -> Option<Self> {
        self.child(name).0.try_into().ok()
    }

    fn child(&self, name: &str) -> Self {
        Self(if self.is_root() { name.into() } else { format!("{}/{name}", self.0) })
    }

    /// The parent and the last name.
    pub fn split(&self) -> (Self, &str) {
        let (parent, name) = self.0.rsplit_once('/').unwrap_or(("", &self.0));
        (Self(parent.into()), name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator('/')
    }

    /// Every directory above this one, except the pool.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.0.match_indices('/').map(|(end, _)| Self(self.0[..end].into()))
    }

    /// The sorted range of all paths below this one.
    pub fn descendants(&self) -> std::ops::Range<Self> {
        // '0' is the character after '/'.
        Self(format!("{}/", self.0))..Self(format!("{}0", self.0))
    }

    /// A path beside this one, such as `name+2` or `name+aside-1`.
    pub fn sibling(&self, mark: impl fmt::Display) -> Self {
        let (parent, name) = self.split();
        let suffix = format!("{SIBLING_MARK}{mark}");
        let stem = &name[..name.floor_char_boundary(NAME_MAX - suffix.len())];
        parent.child(&format!("{stem}{suffix}"))
    }
}

impl TryFrom<String> for PoolPath {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let path = Self(text);
        let bad_name = |name: &str| matches!(name, "" | "." | "..") || name.len() > NAME_MAX || name.contains('\0');
        if path.0.ends_with('/') || path.names().any(bad_name) {
            return Err(Error::Invalid(format!("{:?} is not a plain path inside a pool", path.0)));
        }
        if path.names().next() == Some(RESERVED) {
            return Err(Error::Invalid(format!("{:?} is in {RESERVED}, which is reserved for the driver", path.0)));
        }
        Ok(path)
    }
}

impl AsRef<Path> for PoolPath {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

/// Parses an absolute path without `..`, and removes any doubled or trailing slashes.
pub fn absolute(what: &str, text: &str) -> Result<PathBuf> {
    let path = Path::new(text);
    if !path.is_absolute() || text.contains('\0') || path.components().any(|part| part == Component::ParentDir) {
        return Err(Error::Invalid(format!("{what} {text:?} must be an absolute path without \"..\"")));
    }
    Ok(path.components().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> PoolPath {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn names_that_could_leave_their_directory_are_refused() {
        for name in ["", ".", "..", "../x", "a/b", "a..b", ".homelab", "a\0", "a\n", "a+2", &"x".repeat(256)] {
            assert!(Segment::parse("claim", name).is_err(), "{name:?}");
        }
        for text in ["/a", "a/", "a//b", "a/../b", "./a", ".homelab", ".homelab/x"] {
            assert!(PoolPath::try_from(text.to_owned()).is_err(), "{text:?}");
        }
    }

    #[test]
    fn descendants_leave_out_names_with_the_same_start() {
        let range = path("a/b").descendants();
        assert!(range.contains(&path("a/b/c")));
        for other in ["a/b", "a/b-c", "a/b0", "a/bc", "a"] {
            assert!(!range.contains(&path(other)), "{other}");
        }
    }

    #[test]
    fn the_sibling_of_a_long_name_still_fits() {
        let sibling = path(&format!("ns/{}", "x".repeat(253))).sibling(10);
        assert_eq!(sibling.as_str(), format!("ns/{}+10", "x".repeat(252)));
    }
}

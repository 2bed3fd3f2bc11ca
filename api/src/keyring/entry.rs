//! What the keyring holds for one object or name, and how that is stored.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use ring::{aead, hkdf};
use serde::{Deserialize, Serialize};

use super::NAME_PREFIX;

const FORMAT: u32 = 1;
const SALT_BYTES: usize = 32;
/// The least length of a key. Keys are not stretched, so they must be random rather than memorable.
const SHORTEST_KEY: usize = 32;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The keys and values of a Secret.
    #[serde(default)]
    pub values: BTreeMap<String, ByteString>,
    /// The annotations of that Secret or, in a name's entry, who holds the name.
    #[serde(default)]
    pub notes: BTreeMap<String, String>,
    /// Whether the entry replaces what the Secret has. An import sets this, and it lasts until the Secret has followed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overrides: bool,
}

/// An entry as it is stored. This is one file in the keyring, and one line of an export.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    format: u32,
    pub name: String,
    /// The namespace whose share the entry counts against, if its name does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Plain(Entry),
    /// A salt, and then the entry's JSON under ChaCha20-Poly1305.
    Sealed(ByteString),
}

/// The keys for entries. The first one encrypts, and any of them can decrypt. Without a key, entries are stored plain.
#[derive(Clone, Default)]
pub struct Keys(Vec<String>);

impl Keys {
    pub fn parse(text: &str) -> Result<Self, String> {
        let keys: Vec<String> = text.split_whitespace().map(Into::into).collect();
        if keys.is_empty() || keys.iter().any(|key| key.len() < SHORTEST_KEY) {
            return Err(format!("a key needs at least {SHORTEST_KEY} random characters and no spaces"));
        }
        Ok(Self(keys))
    }
}

/// Derives the cipher for one write. Each write has a salt and so a key of its own, which is why the nonce can be
/// fixed.
fn cipher(key: &str, salt: &[u8]) -> Option<(aead::LessSafeKey, aead::Nonce)> {
    let secret = hkdf::Salt::new(hkdf::HKDF_SHA256, salt).extract(key.as_bytes());
    let key = secret.expand(&[b"homelab keyring"], &aead::CHACHA20_POLY1305).ok()?;
    Some((aead::LessSafeKey::new(key.into()), aead::Nonce::assume_unique_for_key([0; aead::NONCE_LEN])))
}

impl Stored {
    /// Reads a stored entry. The error leaves out serde's own message, because that would quote a secret value.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let damaged = |_| String::from("is damaged");
        match serde_json::from_slice::<Header>(text).map_err(damaged)?.format {
            FORMAT => serde_json::from_slice(text).map_err(damaged),
            other => Err(format!("has format {other}, and this release reads {FORMAT}")),
        }
    }

    pub fn seal(name: &str, entry: &Entry, keys: &Keys) -> Result<Self, String> {
        let sealed = |key: &str| {
            let (salt, mut text) = (rand::random::<[u8; SALT_BYTES]>(), serde_json::to_vec(entry).ok()?);
            let (key, nonce) = cipher(key, &salt)?;
            key.seal_in_place_append_tag(nonce, aead::Aad::from(name), &mut text).ok()?;
            Some(Content::Sealed(ByteString([&salt[..], &text].concat())))
        };
        let content = match keys.0.first() {
            Some(key) => sealed(key).ok_or("cannot be encrypted")?,
            None => Content::Plain(entry.clone()),
        };
        Ok(Self { format: FORMAT, name: name.into(), namespace: None, content })
    }

    /// Decrypts the entry. It also returns whether the entry is stored as it would be now, which is under the first key
    /// if there is one.
    pub fn open(&self, keys: &Keys) -> Result<(Entry, bool), String> {
        let sealed = match &self.content {
            Content::Plain(entry) => return Ok((entry.clone(), keys.0.is_empty())),
            Content::Sealed(_) if keys.0.is_empty() => return Err("is encrypted, and no key is set".into()),
            Content::Sealed(sealed) => &sealed.0,
        };
        let open = |(position, key): (usize, &String)| {
            let (salt, text) = sealed.split_at_checked(SALT_BYTES)?;
            let ((key, nonce), mut text) = (cipher(key, salt)?, text.to_vec());
            let plain = key.open_in_place(nonce, aead::Aad::from(&self.name), &mut text).ok()?;
            Some((serde_json::from_slice(plain).ok()?, position == 0))
        };
        keys.0.iter().enumerate().find_map(open).ok_or_else(|| "was encrypted with another key, or is damaged".into())
    }

    /// The namespace whose share the entry counts against. An object's entry is named `<kind>/<namespace>/<name>`.
    pub fn share(&self) -> Option<&str> {
        let named = self.name.split('/').nth(1).filter(|_| !self.name.starts_with(NAME_PREFIX));
        self.namespace.as_deref().or(named)
    }

    pub fn is_sealed(&self) -> bool {
        matches!(self.content, Content::Sealed(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "0123456789abcdef0123456789abcdef";
    const NEW: &str = "fedcba9876543210fedcba9876543210";

    fn password(stored: &Stored, keys: &str) -> Result<(Vec<u8>, bool), String> {
        let keys = if keys.is_empty() { Keys::default() } else { Keys::parse(keys)? };
        stored.open(&keys).map(|(entry, current)| (entry.values["password"].0.clone(), current))
    }

    #[test]
    fn a_sealed_entry_opens_only_with_its_key_and_under_its_name() {
        let entry = Entry { values: [("password".into(), ByteString(b"hunter2".into()))].into(), ..Entry::default() };
        let text = serde_json::to_string(&Stored::seal("A/b/c", &entry, &Keys::parse(OLD).unwrap()).unwrap()).unwrap();
        assert!(!text.contains("password"), "{text}");
        let stored = Stored::parse(text.as_bytes()).unwrap();
        assert_eq!(password(&stored, &format!("{OLD}\r\n")), Ok((b"hunter2".into(), true)));
        assert_eq!(password(&stored, &format!("{NEW}\n{OLD}")), Ok((b"hunter2".into(), false)));
        assert!(password(&stored, NEW).unwrap_err().contains("another key"));
        assert!(password(&stored, "").unwrap_err().contains("no key is set"));
        assert!(password(&stored, "correct horse battery staple, twice over").unwrap_err().contains("at least 32"));
        assert!(password(&Stored::parse(text.replace("A/b/c", "A/x/c").as_bytes()).unwrap(), OLD).is_err());
    }

    /// Never regenerate these lines: they are what format 1 is.
    #[test]
    fn entries_of_format_1_open_and_newer_ones_are_refused() {
        let plain = br#"{"format":1,"name":"A/b/c","plain":{"values":{"password":"aHVudGVyMg=="},"notes":{}}}"#;
        assert_eq!(password(&Stored::parse(plain).unwrap(), OLD), Ok((b"hunter2".into(), false)));
        let sealed = br#"{"format":1,"name":"A/b/c","sealed":"8OadA4x9l9YDCmaoEQYtsvionhw7zVfMzyAbKqtT4dpRHEaswnLKtO/ntvMrEO3tCPCxuOp6wBX9l75ioQabws0wv81YCUHBjf9yGFtyGDH6vbL9zPiG1dXHSEHxP9LqSA=="}"#;
        assert_eq!(password(&Stored::parse(sealed).unwrap(), OLD), Ok((b"hunter2".into(), true)));
        let name = br#"{"format":1,"name":"Name/host/a.test","namespace":"b","plain":{"values":{},"notes":{}}}"#;
        assert!([&plain[..], name].iter().all(|line| Stored::parse(line).unwrap().share() == Some("b")));
        assert!(Stored::parse(br#"{"format":2}"#).is_err_and(|why| why.contains("format 2")));
        assert!(Stored::parse(&plain[..40]).is_err_and(|why| why == "is damaged"));
    }
}

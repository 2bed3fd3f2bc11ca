//! Turns the extended attributes and ACLs that other programs write into those that Linux takes.

use super::pax::{self, Records};

const NAMESPACES: [&[u8]; 5] = [b"user.", b"trusted.", b"security.", b"system.", b"btrfs."];

/// Whether Linux has a place for an attribute of this name. It has none for those of macOS, such as `com.apple.provenance`.
pub fn is_native(name: &[u8]) -> bool {
    NAMESPACES.iter().any(|namespace| name.starts_with(namespace))
}

/// The ACLs that a member has only as text, as `tar --acls` writes them, in the form of attributes. Returns `None` if one
/// is damaged or gives a user or a group only by name, which means nothing on another machine.
pub fn from_text_acls(records: &Records) -> Option<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut found = Vec::new();
    for kind in ["access", "default"] {
        let name = format!("system.posix_acl_{kind}");
        let text = records.get(&format!("SCHILY.acl.{kind}")).filter(|text| !text.is_empty());
        if let (Some(text), None) = (text, records.get(&format!("SCHILY.xattr.{name}"))) {
            let mut entries: Vec<_> =
                str::from_utf8(text).ok()?.split_terminator([',', '\n']).map(parse_entry).collect::<Option<_>>()?;
            // The entries for the owner, the group and others alone say no more than the mode does.
            if kind == "default" || entries.len() > 3 {
                entries.sort_unstable();
                let bytes = entries.iter().flat_map(|(tag, id, rights)| {
                    [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
                });
                found.push((name.into(), 2u32.to_le_bytes().into_iter().chain(bytes).collect()));
            }
        }
    }
    Some(found)
}

/// Parses an entry such as `user:1000:r-x` into the kernel's tag, id and rights. bsdtar adds the id after a name's entry.
fn parse_entry(text: &str) -> Option<(u16, u32, u16)> {
    let mut fields = text.split('#').next()?.trim().split(':');
    let (class, name, rights) = (fields.next()?, fields.next()?, fields.next()?);
    let tag = match (class, name.is_empty()) {
        ("user", true) => 0x01,
        ("user", false) => 0x02,
        ("group", true) => 0x04,
        ("group", false) => 0x08,
        ("mask", true) => 0x10,
        ("other", true) => 0x20,
        _ => return None,
    };
    let id = match name {
        "" => u32::MAX,
        _ => pax::number(fields.next().unwrap_or(name).as_bytes())?.try_into().ok()?,
    };
    let bit = |letter, bit| if rights.contains(letter) { bit } else { 0 };
    Some((tag, id, bit('r', 4) | bit('w', 2) | bit('x', 1)))
}

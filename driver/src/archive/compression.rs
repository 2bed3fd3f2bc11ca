//! Recognises a compressed archive, so that its refusal can name the command that helps.

/// How the output of each program starts, its name, and the command that undoes it.
const FORMATS: [(&[u8], &str, &str); 8] = [
    (b"\x1f\x8b", "gzip", "gzip -dc"),
    (b"\x28\xb5\x2f\xfd", "zstd", "zstd -dc"),
    // pzstd starts with a frame that other readers skip.
    (b"\x50\x2a\x4d\x18", "zstd", "zstd -dc"),
    (b"\xfd7zXZ\0", "xz", "xz -dc"),
    (b"BZh", "bzip2", "bzip2 -dc"),
    (b"\x04\x22\x4d\x18", "lz4", "lz4 -dc"),
    (b"LZIP", "lzip", "lzip -dc"),
    (b"PK\x03\x04", "zip", "bsdtar -cf - @- <"),
];

/// Says how input that starts with these bytes is compressed, if it is.
pub fn explain(start: &[u8]) -> Option<String> {
    let (_, name, command) = FORMATS.iter().find(|(magic, ..)| start.starts_with(magic))?;
    Some(format!("it is compressed with {name}. Import what this prints instead: {command} FILE"))
}

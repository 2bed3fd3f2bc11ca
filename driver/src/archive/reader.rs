//! Parses an archive, which may be damaged or malicious. Nothing here touches a pool.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
};

use rustix::fs::{FileType, Timespec};
use tar::{EntryType, Header};

use super::{
    BLOCK, Body, Extent, Member, Metadata, SOCKET, padding,
    pax::{self, Records},
    read_failure, refused,
};
use crate::{
    error::{Error, Result},
    sys::copy::Checkpoint,
};

/// These two bound what one member can make the reader hold in memory.
const LARGEST_EXTENSION: u64 = 16 << 20;
const MOST_EXTENTS: u64 = 1 << 24;

pub struct Reader<'a, R> {
    input: R,
    checkpoint: Checkpoint<'a>,
    buffer: Vec<u8>,
}

impl<'a, R: Read> Reader<'a, R> {
    /// `checkpoint` is called before each member, and after each part of a file is written.
    pub fn new(input: R, checkpoint: Checkpoint<'a>) -> Self {
        Self { input, checkpoint, buffer: vec![0; 1 << 20] }
    }

    /// Reads the next member, or returns `None` at the mark that ends the archive. Input that ends without this mark is
    /// refused as cut off. The caller must read a file's content before it calls this again.
    pub fn member(&mut self) -> Result<Option<Member>> {
        (self.checkpoint)()?;
        let (mut records, mut allowance) = (Records::default(), LARGEST_EXTENSION);
        loop {
            let block = self.block()?;
            if block == [0; BLOCK] {
                return if records.is_empty() { self.end().map(|()| None) } else { Err(refused("it is cut off")) };
            }
            let header = Header::from_byte_slice(&block);
            let mut resummed = header.clone();
            resummed.set_cksum();
            if header.cksum().ok() != resummed.cksum().ok() {
                return Err(refused("a header is damaged, or this is not an uncompressed tar archive"));
            }
            let key = match header.entry_type() {
                EntryType::XHeader | EntryType::XGlobalHeader => None,
                EntryType::GNULongName => Some("path"),
                EntryType::GNULongLink => Some("linkpath"),
                _ => return self.describe(header, &records).map(Some),
            };
            let size = header.entry_size().map_err(refused)?;
            allowance = allowance.checked_sub(size).ok_or_else(|| refused("an extended header is too large"))?;
            let mut text = vec![0; size as usize + padding(size)];
            self.input.read_exact(&mut text).map_err(read_failure)?;
            let text = &text[..size as usize];
            match key {
                Some(key) => records.set(key, text.strip_suffix(b"\0").unwrap_or(text)),
                None if header.entry_type() == EntryType::XGlobalHeader => check_is_comment(text)?,
                None => records.decode(text).ok_or_else(|| refused("an extended header is damaged"))?,
            }
        }
    }

    /// Writes the content of the member that was just read.
    pub(super) fn content(
        &mut self,
        extents: &[Extent],
        to: &File,
        failure: impl Fn(io::Error) -> Error,
    ) -> Result<()> {
        for &Extent { mut start, length } in extents {
            let end = start + length;
            while start < end {
                let length = (end - start).min(self.buffer.len() as u64);
                let chunk = &mut self.buffer[..length as usize];
                self.input.read_exact(chunk).map_err(read_failure)?;
                to.write_all_at(chunk, start).map_err(&failure)?;
                (self.checkpoint)()?;
                start += length;
            }
        }
        let padding = padding(extents.iter().map(|extent| extent.length).sum());
        self.input.read_exact(&mut self.buffer[..padding]).map_err(read_failure)
    }

    fn block(&mut self) -> Result<[u8; BLOCK]> {
        let mut block = [0; BLOCK];
        self.input.read_exact(&mut block).map_err(read_failure).map(|()| block)
    }

    /// Checks that only zeros follow the first empty block. Anything else means that a part of the archive was wiped,
    /// or would be skipped without notice.
    fn end(&mut self) -> Result<()> {
        let mut zeros = 0;
        loop {
            match self.input.read(&mut self.buffer).map_err(read_failure)? {
                0 if zeros >= BLOCK => return Ok(()),
                0 => return Err(refused("it is cut off")),
                length if self.buffer[..length].iter().all(|byte| *byte == 0) => zeros += length,
                _ => return Err(refused("there is data after its end")),
            }
        }
    }

    fn describe(&mut self, header: &Header, records: &Records) -> Result<Member> {
        let path = records.get("GNU.sparse.name").or(records.get("path"));
        let path = path.map_or_else(|| header.path_bytes().into_owned(), Into::into);
        let bad = |what: &str| refused(format_args!("\"{}\" has {what}", path.escape_ascii()));
        let number = |key, field: io::Result<u64>| {
            records.get(key).map_or(field.ok(), pax::number).ok_or_else(|| bad(&format!("a bad {key}")))
        };
        // To the kernel, the largest id means "leave it as it is".
        let id = |key, field| {
            number(key, field)?.try_into().ok().filter(|id| *id < u32::MAX).ok_or_else(|| bad("a bad owner"))
        };
        let whole_seconds =
            header.mtime().ok().and_then(|time| Some(Timespec { tv_sec: time.try_into().ok()?, tv_nsec: 0 }));
        let time =
            |key, otherwise| records.get(key).map_or(otherwise, pax::parse_time).ok_or_else(|| bad("a bad time"));
        let target = || {
            let target = records.get("linkpath").map(Vec::from).or_else(|| header.link_name_bytes().map(Vec::from));
            target.ok_or_else(|| bad("no target"))
        };
        let device = || match (header.device_major(), header.device_minor()) {
            (Ok(Some(major)), Ok(Some(minor))) => Ok(Body::Special(major, minor)),
            _ => Err(bad("a bad device number")),
        };
        let comment = records.get("comment").map(|text| String::from_utf8_lossy(text).into_owned());
        let stored = number("size", header.entry_size())?;
        let other_holes = ["GNU.sparse.size", "GNU.sparse.map"].iter().any(|key| records.get(key).is_some());
        if other_holes || header.entry_type() == EntryType::GNUSparse {
            return Err(bad("holes in an old form; make the archive with tar --format=posix"));
        }
        let (kind, body) = match header.entry_type() {
            EntryType::Regular if records.get("GNU.sparse.major").is_some() => {
                let size = number("GNU.sparse.realsize", Err(io::ErrorKind::NotFound.into()))?;
                let extents = self.map(stored, size)?.ok_or_else(|| bad("a bad map of holes"))?;
                (FileType::RegularFile, Body::File { size, extents })
            }
            EntryType::Regular => {
                (FileType::RegularFile, Body::File { size: stored, extents: vec![Extent { start: 0, length: stored }] })
            }
            _ if stored > 0 => return Err(bad("content, and is not a file")),
            EntryType::Directory => (FileType::Directory, Body::Directory),
            EntryType::Symlink => (FileType::Symlink, Body::Symlink(target()?)),
            EntryType::Link => (FileType::Unknown, Body::HardLink(target()?)),
            EntryType::Char => (FileType::CharacterDevice, device()?),
            EntryType::Block => (FileType::BlockDevice, device()?),
            EntryType::Fifo if comment.as_deref() == Some(SOCKET) => (FileType::Socket, Body::Special(0, 0)),
            EntryType::Fifo => (FileType::Fifo, Body::Special(0, 0)),
            _ => return Err(bad("a type that no file has")),
        };
        let has_acl =
            |key: &str| ["access", "default"].iter().any(|kind| records.get(&format!("{key}{kind}")).is_some());
        if has_acl("SCHILY.acl.") && !has_acl("SCHILY.xattr.system.posix_acl_") {
            return Err(bad("ACLs only as text; make the archive with tar --xattrs rather than --acls"));
        }
        let modified = time("mtime", whole_seconds)?;
        let metadata = Metadata {
            kind,
            mode: header.mode().map_err(|_| bad("a bad mode"))? & 0o7777,
            owner: id("uid", header.uid())?,
            group: id("gid", header.gid())?,
            accessed: time("atime", Some(modified))?,
            modified,
            attributes: records.attributes(),
        };
        Ok(Member { path, comment, metadata, body })
    }

    /// Reads the map of a sparse file: a line with a count, and then lines with each extent's start and length. Returns
    /// `None` unless the extents are in order, lie within `size`, and together with the map add up to `stored`.
    fn map(&mut self, stored: u64, size: u64) -> Result<Option<Vec<Extent>>> {
        let (mut numbers, mut line, mut left) = (Vec::<u64>::new(), Vec::new(), stored);
        let is_whole = |numbers: &[u64]| numbers.first().is_some_and(|count| numbers.len() as u64 > 2 * count);
        while !is_whole(&numbers) {
            let Some(rest) = left.checked_sub(BLOCK as u64).filter(|_| line.len() < BLOCK) else { return Ok(None) };
            left = rest;
            for byte in self.block()? {
                if is_whole(&numbers) {
                    break;
                } else if byte != b'\n' {
                    line.push(byte);
                } else {
                    match pax::number(&std::mem::take(&mut line)) {
                        Some(number) if !numbers.is_empty() || number <= MOST_EXTENTS => numbers.push(number),
                        _ => return Ok(None),
                    }
                }
            }
        }
        let extents: Vec<_> =
            numbers[1..].chunks_exact(2).map(|pair| Extent { start: pair[0], length: pair[1] }).collect();
        let end =
            extents.iter().try_fold(0, |end, next| next.start.checked_add(next.length).filter(|_| next.start >= end));
        let fits =
            end.is_some_and(|end| end <= size) && extents.iter().map(|extent| extent.length).sum::<u64>() == left;
        Ok(fits.then_some(extents))
    }
}

/// Accepts a global header only if it is a comment, such as `git archive` writes. Any other setting would have to be
/// applied to every later member.
fn check_is_comment(text: &[u8]) -> Result<()> {
    let mut records = Records::default();
    let is_comment = records.decode(text).is_some() && records.keys().all(|key| key == b"comment");
    if is_comment { Ok(()) } else { Err(refused("it has settings for all members, which are not supported")) }
}

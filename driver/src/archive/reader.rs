//! Parses an archive, which may be damaged or malicious. Nothing here touches a pool.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
};

use rustix::fs::{FileType, Timespec};
use tar::{EntryType, Header};

use super::{
    BLOCK, Body, Extent, Member, Metadata, SOCKET, attributes, compression, padding,
    pax::{self, Records},
    read_failure, refused, sparse,
};
use crate::{
    error::{Error, Result},
    sys::copy::Checkpoint,
};

/// This bounds what one member can make the reader hold in memory.
const LARGEST_EXTENSION: u64 = 16 << 20;
const MOST_WARNINGS: usize = 10;
/// The types of member that GNU tar writes with `--label` and `--listed-incremental`.
const LABEL: u8 = b'V';
const LISTED_DIRECTORY: u8 = b'D';

pub struct Reader<'a, R> {
    input: R,
    checkpoint: Checkpoint<'a>,
    buffer: Vec<u8>,
    is_at_start: bool,
    /// The names of the attributes that have been left out. Each is mentioned once.
    foreign: BTreeSet<Vec<u8>>,
}

impl<'a, R: Read> Reader<'a, R> {
    /// `checkpoint` is called before each member, and after each part of a file is written.
    pub fn new(input: R, checkpoint: Checkpoint<'a>) -> Self {
        Self { input, checkpoint, buffer: vec![0; 1 << 20], is_at_start: true, foreign: BTreeSet::new() }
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
            if !is_sound(&block) {
                return Err(refused("a header is damaged, or this is not an uncompressed tar archive"));
            }
            let key = match header.entry_type() {
                EntryType::XHeader | EntryType::XGlobalHeader => None,
                EntryType::GNULongName => Some("path"),
                EntryType::GNULongLink => Some("linkpath"),
                kind if kind.as_byte() == LABEL && header.entry_size().unwrap_or(0) == 0 => continue,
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
        let mut block = Vec::with_capacity(BLOCK);
        self.input.by_ref().take(BLOCK as u64).read_to_end(&mut block).map_err(read_failure)?;
        let whole = <[u8; BLOCK]>::try_from(&block[..]).ok();
        // A file's name may start like compressed data, so a sound header comes first.
        if std::mem::take(&mut self.is_at_start)
            && !whole.as_ref().is_some_and(is_sound)
            && let Some(why) = compression::explain(&block)
        {
            return Err(refused(why));
        }
        whole.ok_or_else(|| refused("it is cut off"))
    }

    /// Reads the list of a directory's entries that an incremental archive has, and returns whether all of them are in
    /// the archive. The letter N marks one that is only in an earlier archive.
    fn lists_only_members(&mut self, size: u64) -> Result<bool> {
        let (mut left, mut starts_entry, mut all) = (size, true, true);
        while left > 0 {
            for &byte in &self.block()?[..left.min(BLOCK as u64) as usize] {
                all &= !(starts_entry && byte == b'N');
                starts_entry = byte == 0;
            }
            left = left.saturating_sub(BLOCK as u64);
        }
        Ok(all)
    }

    /// A member's attributes, without those that Linux has no place for.
    fn native_attributes(&mut self, records: &Records) -> Vec<(Vec<u8>, Vec<u8>)> {
        let (native, foreign): (Vec<_>, _) =
            records.attributes().into_iter().partition(|(name, _)| attributes::is_native(name));
        for (name, _) in foreign {
            if self.foreign.len() < MOST_WARNINGS && self.foreign.insert(name.clone()) {
                tracing::warn!("leaving out the attribute {}, which Linux cannot store", name.escape_ascii());
            }
        }
        native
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
        let whole_seconds = header.mtime().ok().map(|time| Timespec { tv_sec: time.cast_signed(), tv_nsec: 0 });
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
        if other_holes {
            return Err(bad("holes in an old form; make the archive without --sparse-version"));
        }
        let partial = || bad("files that are only in an earlier archive; make a full one, not an incremental one");
        if records.get("GNU.dumpdir").is_some_and(|list| list.split(|byte| *byte == 0).any(|it| it.starts_with(b"N"))) {
            return Err(partial());
        }
        let sparse_file = |size, extents: Option<_>| {
            let extents = extents.ok_or_else(|| bad("a bad map of holes"))?;
            Ok::<_, Error>((FileType::RegularFile, Body::File { size, extents }))
        };
        let (kind, body) = match header.entry_type() {
            EntryType::Regular if records.get("GNU.sparse.major").is_some() => {
                let size = number("GNU.sparse.realsize", Err(io::ErrorKind::NotFound.into()))?;
                sparse_file(size, sparse::read_pax_map(&mut self.input, stored, size)?)?
            }
            EntryType::GNUSparse if let Some(gnu) = header.as_gnu() => {
                let size = number("GNU.sparse.realsize", gnu.real_size())?;
                sparse_file(size, sparse::read_gnu_map(&mut self.input, gnu, stored, size)?)?
            }
            // The oldest format has no type for a directory.
            EntryType::Regular if stored == 0 && path.ends_with(b"/") => (FileType::Directory, Body::Directory),
            EntryType::Regular | EntryType::Continuous => {
                (FileType::RegularFile, Body::File { size: stored, extents: vec![Extent { start: 0, length: stored }] })
            }
            kind if kind.as_byte() == LISTED_DIRECTORY => match self.lists_only_members(stored)? {
                true => (FileType::Directory, Body::Directory),
                false => return Err(partial()),
            },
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
        let acls = attributes::from_text_acls(records)
            .ok_or_else(|| bad("an ACL with names instead of numbers; make the archive with tar --xattrs"))?;
        let modified = time("mtime", whole_seconds)?;
        let metadata = Metadata {
            kind,
            mode: header.mode().map_err(|_| bad("a bad mode"))? & 0o7777,
            owner: id("uid", header.uid())?,
            group: id("gid", header.gid())?,
            accessed: time("atime", Some(modified))?,
            modified,
            attributes: [self.native_attributes(records), acls].concat(),
        };
        Ok(Member { path, comment, metadata, body })
    }
}

/// Whether a header has the right checksum.
fn is_sound(block: &[u8; BLOCK]) -> bool {
    let header = Header::from_byte_slice(block);
    let mut resummed = header.clone();
    resummed.set_cksum();
    header.cksum().ok() == resummed.cksum().ok()
}

/// Accepts a global header only if it is a label or a comment, as from `git archive`. Any other setting would have to be
/// applied to every later member.
fn check_is_comment(text: &[u8]) -> Result<()> {
    let mut records = Records::default();
    let is_comment =
        records.decode(text).is_some() && records.keys().all(|key| matches!(key, b"comment" | b"GNU.volume.label"));
    if is_comment { Ok(()) } else { Err(refused("it has settings for all members, which are not supported")) }
}

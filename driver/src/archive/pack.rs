//! Writes an archive. Each entry is opened once, as a handle, and no symlink is followed.

use std::{
    collections::{HashMap, hash_map::Entry},
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::ffi::OsStrExt,
};

use rustix::fs::{self, FileType};
use tar::{EntryType, Header};

use super::{
    BLOCK, Body, Extent, Member, Metadata, SOCKET, padding,
    pax::{self, Records},
};
use crate::{
    error::{Error, Result},
    sys::{Descent, Dir, Handle, holes::DataRanges},
};

pub struct Packer<W> {
    out: W,
    /// The first path of each file that has several names, by its inode.
    linked: HashMap<(u32, u64, i64, u32), Vec<u8>>,
}

impl<W: Write> Packer<W> {
    pub fn new(out: W) -> Self {
        Self { out, linked: HashMap::new() }
    }

    /// Adds `top` as `./`, and all below it. Names are sorted, so that equal trees give equal archives.
    pub fn tree(&mut self, top: &Handle) -> Result<()> {
        let list = |dir: &Dir, path_length: usize| {
            let mut names = dir.names()?;
            names.sort_by(|one, other| other.cmp(one));
            Ok::<_, Error>((names, path_length))
        };
        let (mut path, top) = (b"./".to_vec(), Dir::of(top)?);
        self.add(&top, &path, None)?;
        let (mut levels, mut descent) = (vec![list(&top, path.len())?], Descent::new(&top));
        while let Some((names, path_length)) = levels.last_mut() {
            let Some(name) = names.pop() else {
                levels.pop();
                descent.leave()?;
                continue;
            };
            let Some(entry) = descent.current().entry(&name)? else { continue };
            path.truncate(*path_length);
            path.extend(name.as_bytes());
            if entry.file_type()? == FileType::Directory {
                path.push(b'/');
                descent.enter(Dir::of(&entry)?)?;
                levels.push(list(descent.current(), path.len())?);
            }
            self.add(&entry, &path, None)?;
        }
        Ok(())
    }

    pub fn add(&mut self, entry: &Handle, path: &[u8], comment: Option<&str>) -> Result<()> {
        let stat = entry.stat()?;
        let (metadata, mut file) = (Metadata::of(entry, &stat)?, None);
        let inode = (stat.stx_dev_minor, stat.stx_ino, stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec);
        let first = match (metadata.kind != FileType::Directory && stat.stx_nlink > 1).then(|| self.linked.entry(inode))
        {
            Some(Entry::Occupied(first)) => Some(first.get().clone()),
            Some(Entry::Vacant(slot)) => {
                slot.insert(path.into());
                None
            }
            None => None,
        };
        let unreadable = |cause| entry.failure("read", cause);
        let body = match (first, metadata.kind) {
            (Some(first), _) => Body::HardLink(first),
            (_, FileType::Directory) => Body::Directory,
            (_, FileType::Symlink) => Body::Symlink(fs::readlinkat(entry, "", Vec::new()).map_err(unreadable)?.into()),
            (_, FileType::RegularFile) => {
                let extents = extents(entry, file.insert(entry.open_file(false)?), stat.stx_size)?;
                Body::File { size: stat.stx_size, extents }
            }
            _ => Body::Special(stat.stx_rdev_major, stat.stx_rdev_minor),
        };
        let comment = if metadata.kind == FileType::Socket { Some(SOCKET) } else { comment };
        let member = Member { path: path.into(), comment: comment.map(Into::into), metadata, body };
        self.write(&member, file).map_err(|cause| entry.failure("export", cause))
    }

    /// Writes the mark that ends the archive. An archive without this mark cannot be imported.
    pub fn finish(mut self) -> Result<()> {
        let ended = self.out.write_all(&[0; 2 * BLOCK]).and_then(|()| self.out.flush());
        ended.map_err(|cause| Error::io("write", "the archive", cause))
    }

    fn write(&mut self, member: &Member, file: Option<File>) -> io::Result<()> {
        let (mut header, mut records, map) = describe(member)?;
        let extents = if let Body::File { extents, .. } = &member.body { &extents[..] } else { &[] };
        let stored = map.len() as u64 + extents.iter().map(|extent| extent.length).sum::<u64>();
        header.set_size(stored);
        records.set("size", stored.to_string());
        let (records, mut extension) = (records.encode(), Header::new_ustar());
        extension.set_entry_type(EntryType::XHeader);
        extension.set_path("PaxHeader")?;
        extension.set_size(records.len() as u64);
        extension.set_cksum();
        header.set_cksum();
        let zeros = |length| &[0; BLOCK][..padding(length)];
        for part in [extension.as_bytes(), &records[..], zeros(records.len() as u64), header.as_bytes(), &map] {
            self.out.write_all(part)?;
        }
        if let Some(mut file) = file {
            for extent in extents {
                file.seek(SeekFrom::Start(extent.start))?;
                // The size is already in the header, so a file that a pod has truncated meanwhile is padded with zeros.
                let copied = io::copy(&mut (&file).take(extent.length), &mut self.out)?;
                if copied < extent.length {
                    tracing::warn!("{} shrank while it was read", member.path.escape_ascii());
                    io::copy(&mut io::repeat(0).take(extent.length - copied), &mut self.out)?;
                }
            }
        }
        self.out.write_all(zeros(stored))
    }
}

/// Builds a member's header, its extended header and, for a file with holes, the map that starts its content.
fn describe(Member { path, comment, metadata, body }: &Member) -> io::Result<(Header, Records, Vec<u8>)> {
    let (mut header, mut records, mut map) = (Header::new_ustar(), Records::default(), Vec::new());
    let fill = |field: &mut [u8], text: &[u8]| field.iter_mut().zip(text).for_each(|(slot, byte)| *slot = *byte);
    let mut name = &path[..];
    let kind = match body {
        Body::Directory => EntryType::Directory,
        Body::File { size, extents } => {
            if extents.iter().map(|extent| extent.length).sum::<u64>() < *size {
                records.set("GNU.sparse.major", "1");
                records.set("GNU.sparse.minor", "0");
                records.set("GNU.sparse.name", name);
                records.set("GNU.sparse.realsize", size.to_string());
                // A reader that knows nothing of holes must not take the packed form for the file.
                name = b"./GNUSparseFile.0/packed";
                let lines: String = extents.iter().map(|part| format!("{}\n{}\n", part.start, part.length)).collect();
                map = format!("{}\n{lines}{size}\n0\n", extents.len() + 1).into_bytes();
                map.resize(map.len().next_multiple_of(BLOCK), 0);
            }
            EntryType::Regular
        }
        Body::Symlink(target) | Body::HardLink(target) => {
            fill(&mut header.as_old_mut().linkname, target);
            records.set("linkpath", &target[..]);
            if matches!(body, Body::Symlink(_)) { EntryType::Symlink } else { EntryType::Link }
        }
        Body::Special(major, minor) => {
            header.set_device_major(*major)?;
            header.set_device_minor(*minor)?;
            match metadata.kind {
                FileType::CharacterDevice => EntryType::Char,
                FileType::BlockDevice => EntryType::Block,
                _ => EntryType::Fifo,
            }
        }
    };
    header.set_entry_type(kind);
    fill(&mut header.as_old_mut().name, name);
    if map.is_empty() {
        records.set("path", name);
    }
    header.set_mode(metadata.mode);
    header.set_uid(metadata.owner.into());
    header.set_gid(metadata.group.into());
    header.set_mtime(metadata.modified.tv_sec.try_into().unwrap_or(0));
    records.set("uid", metadata.owner.to_string());
    records.set("gid", metadata.group.to_string());
    records.set("mtime", pax::format_time(metadata.modified));
    records.set("atime", pax::format_time(metadata.accessed));
    metadata.attributes.iter().for_each(|(name, value)| records.set_attribute(name, value));
    if let Some(comment) = comment {
        records.set("comment", comment.as_str());
    }
    Ok((header, records, map))
}

/// Finds the ranges in the first `size` bytes of a file that are not holes.
fn extents(entry: &Handle, file: &File, size: u64) -> Result<Vec<Extent>> {
    let mut found: Vec<Extent> = Vec::new();
    for range in DataRanges::new(entry, file, size)? {
        let range = range.map_err(|cause| entry.failure("read", cause))?;
        let (start, length) = (range.start, range.end - range.start);
        match found.last_mut() {
            Some(last) if last.start + last.length == start => last.length += length,
            _ if length == 0 => {}
            _ => found.push(Extent { start, length }),
        }
    }
    Ok(found)
}

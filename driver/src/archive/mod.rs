//! Volumes as POSIX (pax) tar archives, with GNU tar's conventions for holes and extended attributes.
//!
//! The `tar` crate encodes the header blocks. The rest is here, since that crate neither reads nor writes the pax
//! form of holes, and unpacks by path rather than through handles.

mod attributes;
mod compression;
mod pack;
mod pax;
mod reader;
mod sparse;
mod unpack;

use std::io;

pub use pack::Packer;
pub use reader::Reader;
pub use unpack::{unpack_file, unpack_tree};

use crate::{error::Error, sys::copy::metadata::Metadata};

const BLOCK: usize = 512;
/// tar has no type for a socket, so it travels as a FIFO with this comment.
const SOCKET: &str = "homelab-csi socket";

/// An entry of an archive, without its content.
pub struct Member {
    pub path: Vec<u8>,
    /// A pax comment, which other programs ignore.
    pub comment: Option<String>,
    metadata: Metadata,
    body: Body,
}

enum Body {
    Directory,
    /// A regular file. Everything outside its extents is a hole.
    File {
        size: u64,
        extents: Vec<Extent>,
    },
    Symlink(Vec<u8>),
    /// Another name for the earlier member with this path.
    HardLink(Vec<u8>),
    /// A device, a FIFO or a socket, with its major and minor number.
    Special(u32, u32),
}

#[derive(Clone, Copy)]
struct Extent {
    start: u64,
    length: u64,
}

fn padding(length: u64) -> usize {
    (length.wrapping_neg() % BLOCK as u64) as usize
}

fn refused(why: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the archive is refused: {why}"))
}

fn read_failure(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => refused("it is cut off"),
        _ => Error::io("read", "the archive", cause),
    }
}

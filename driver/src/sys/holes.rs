//! Finds the parts of a file that are not holes.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

use rustix::{
    fs::{self, SeekFrom},
    io::Errno,
};

use super::Handle;
use crate::error::Result;

/// The longest range, so that a caller gets its turn now and then.
const LONGEST: u64 = 16 << 20;
/// The unit in which a file is searched for zeros.
const BLOCK: usize = 64 << 10;
static ZEROS: [u8; BLOCK] = [0; BLOCK];

/// The ranges that hold data in the first `size` bytes of a file, in order. Some may be empty or adjacent.
pub struct DataRanges<'a> {
    file: &'a File,
    position: u64,
    size: u64,
    /// Whether to look for zeros, because the filesystem does not say where the holes are. A copy of an image on FUSE or
    /// NFS would otherwise take its whole nominal size.
    by_reading: bool,
}

impl<'a> DataRanges<'a> {
    /// `file` is the open file of `entry`.
    pub fn new(entry: &Handle, file: &'a File, size: u64) -> Result<Self> {
        let by_reading = entry.allocated()?.saturating_add(BLOCK as u64) <= size
            && !entry.filesystem()?.reports_holes()
            && !fs::seek(file, SeekFrom::Hole(0)).is_ok_and(|hole| hole < size);
        Ok(Self { file, position: 0, size, by_reading })
    }

    fn seek_next(&mut self) -> io::Result<Range<u64>> {
        let found = fs::seek(self.file, SeekFrom::Data(self.position))
            .and_then(|start| Ok((start, fs::seek(self.file, SeekFrom::Hole(start))?)));
        let (start, end) = match found {
            Ok((start, hole)) if start < self.size => (start, hole.clamp(start + 1, self.size)),
            Ok(_) | Err(Errno::NXIO) => (self.size, self.size),
            // The filesystem knows neither of the two calls.
            Err(Errno::INVAL | Errno::NOTSUP) => (self.position, self.size),
            Err(cause) => return Err(cause.into()),
        };
        self.position = end.min(start.saturating_add(LONGEST));
        Ok(start..self.position)
    }

    fn read_next(&mut self) -> io::Result<Range<u64>> {
        let (mut block, mut data) = (vec![0; BLOCK], self.position..self.position);
        let limit = self.size.min(self.position.saturating_add(LONGEST));
        while self.position < limit {
            let wanted = (limit - self.position).min(BLOCK as u64) as usize;
            let length = self.file.read_at(&mut block[..wanted], self.position)?;
            // A file that has shrunk ends here.
            self.position = if length == 0 { self.size } else { self.position + length as u64 };
            match block[..length] == ZEROS[..length] {
                true if data.is_empty() => data = self.position..self.position,
                true => break,
                false => data.end = self.position,
            }
        }
        Ok(data)
    }
}

impl Iterator for DataRanges<'_> {
    type Item = io::Result<Range<u64>>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.position < self.size).then(|| if self.by_reading { self.read_next() } else { self.seek_next() })
    }
}

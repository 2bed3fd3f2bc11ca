//! The few fields of an ext4 or XFS superblock that mounting and growing need.

use std::os::unix::fs::FileExt;

use crate::{error::Result, model::Layout, sys::Handle};

/// ext4 leaves out a last group that is too small for its own tables, which are at most about this large.
const UNUSABLE_TAIL: u64 = 8 << 20;

pub struct Superblock {
    pub layout: Layout,
    pub block_size: u64,
    /// The largest block size that the filesystem's loop device may have.
    pub sector_size: u32,
    /// The share of the space that XFS may use for inodes. The call that grows it must pass the same value.
    pub inode_percent: u8,
    blocks: u64,
    group_blocks: u64,
}

/// Reads the superblock of an image or a device, if it has one.
pub fn read(entry: &Handle) -> Result<Option<Superblock>> {
    let mut start = [0; 2048];
    match entry.open_file(false)?.read_exact_at(&mut start, 0) {
        Ok(()) => Ok(Superblock::parse(&start)),
        Err(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => Ok(None),
        Err(cause) => Err(entry.failure("read", cause)),
    }
}

impl Superblock {
    fn parse(start: &[u8; 2048]) -> Option<Self> {
        let big =
            |at: usize, length: usize| start[at..at + length].iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        let little = |at: usize, length: usize| {
            start[1024 + at..][..length].iter().rfold(0, |sum, byte| sum << 8 | u64::from(*byte))
        };
        let (layout, block_size, sector_size, blocks, group_blocks) = if start.starts_with(b"XFSB") {
            (Layout::Xfs, big(4, 4), big(102, 2), big(8, 8), big(84, 4))
        } else if little(56, 2) == 0xEF53 {
            let block_size = 1024 << little(24, 4).min(7);
            (Layout::Ext4, block_size, block_size, little(4, 4) | little(336, 4) << 32, little(32, 4))
        } else {
            return None;
        };
        let sector_size = if sector_size >= 4096 { 4096 } else { 512 };
        (block_size >= 512).then_some(Self {
            layout,
            block_size,
            sector_size,
            inode_percent: start[127],
            blocks,
            group_blocks,
        })
    }

    /// Whether the filesystem could use more of a device of this size.
    pub fn can_grow_to(&self, bytes: u64) -> bool {
        let gain = (bytes / self.block_size).saturating_sub(self.blocks);
        let needs_new_group = self.blocks.is_multiple_of(self.group_blocks);
        gain > 0 && !(self.layout == Layout::Ext4 && needs_new_group && gain * self.block_size < UNUSABLE_TAIL)
    }
}

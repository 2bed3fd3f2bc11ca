//! Reads where a sparse file's data lies, in the two forms that GNU tar writes unless told otherwise.
//!
//! Both return `None` unless the extents are in order, lie within the file's size, and add up to what is stored.

use std::io::Read;

use tar::{GnuExtSparseHeader, GnuHeader, GnuSparseHeader};

use super::{BLOCK, Extent, pax, read_failure};
use crate::error::Result;

/// This bounds what one member can make the reader hold in memory.
const MOST_EXTENTS: u64 = 1 << 24;

/// The pax form, which starts the content: a line with a count, and then lines with each extent's start and length.
pub fn read_pax_map(input: &mut impl Read, stored: u64, size: u64) -> Result<Option<Vec<Extent>>> {
    let (mut numbers, mut line, mut left) = (Vec::<u64>::new(), Vec::new(), stored);
    let is_whole = |numbers: &[u64]| numbers.first().is_some_and(|count| numbers.len() as u64 > 2 * count);
    while !is_whole(&numbers) {
        let Some(rest) = left.checked_sub(BLOCK as u64).filter(|_| line.len() < BLOCK) else { return Ok(None) };
        left = rest;
        let mut block = [0; BLOCK];
        input.read_exact(&mut block).map_err(read_failure)?;
        for byte in block {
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
    let extents = numbers[1..].chunks_exact(2).map(|pair| Extent { start: pair[0], length: pair[1] });
    Ok(checked(extents.collect(), left, size))
}

/// The form of GNU's own format: four extents in the header, and any more in the blocks that follow it.
pub fn read_gnu_map(input: &mut impl Read, header: &GnuHeader, stored: u64, size: u64) -> Result<Option<Vec<Extent>>> {
    let parse = |entries: &[GnuSparseHeader]| -> Option<Vec<_>> {
        let used = entries.iter().filter(|entry| !entry.is_empty());
        used.map(|entry| Some(Extent { start: entry.offset().ok()?, length: entry.length().ok()? })).collect()
    };
    let Some(mut extents) = parse(&header.sparse) else { return Ok(None) };
    let (mut block, mut continues) = (GnuExtSparseHeader::new(), header.is_extended());
    while continues {
        input.read_exact(block.as_mut_bytes()).map_err(read_failure)?;
        match parse(block.sparse()) {
            Some(more) if (extents.len() as u64) < MOST_EXTENTS => extents.extend(more),
            _ => return Ok(None),
        }
        continues = block.is_extended();
    }
    Ok(checked(extents, stored, size))
}

fn checked(extents: Vec<Extent>, stored: u64, size: u64) -> Option<Vec<Extent>> {
    let end =
        extents.iter().try_fold(0, |end, next| next.start.checked_add(next.length).filter(|_| next.start >= end))?;
    (end <= size && extents.iter().map(|extent| extent.length).sum::<u64>() == stored).then_some(extents)
}

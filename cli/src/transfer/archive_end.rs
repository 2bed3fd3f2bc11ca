//! Telling a whole tar archive from one that was cut off.
//!
//! The driver writes an archive's end only once the export has succeeded. That end is two blocks of zeros, which a
//! file in the archive can hold too, so the only way to know it is to follow the headers from the start.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::AsyncWrite;

const BLOCK: usize = 512;

/// Passes an archive on unchanged, and watches for its end.
pub struct ArchiveEnd<W> {
    out: W,
    /// The part of the next header that has arrived.
    header: Vec<u8>,
    /// How much of the present member's content and padding is still to come.
    content: u64,
    empty_headers: u64,
    damaged: bool,
}

impl<W> ArchiveEnd<W> {
    pub fn new(out: W) -> Self {
        Self { out, header: Vec::with_capacity(BLOCK), content: 0, empty_headers: 0, damaged: false }
    }

    pub fn was_reached(&self) -> bool {
        self.empty_headers >= 2 && !self.damaged
    }

    fn follow(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let skipped = self.content.min(bytes.len() as u64);
            self.content -= skipped;
            let rest = &bytes[skipped as usize..];
            let (part, rest) = rest.split_at(rest.len().min(BLOCK - self.header.len()));
            self.header.extend_from_slice(part);
            bytes = rest;
            if self.header.len() == BLOCK {
                self.read_header();
                self.header.clear();
            }
        }
    }

    fn read_header(&mut self) {
        if self.header.iter().all(|byte| *byte == 0) {
            self.empty_headers += 1;
            return;
        }
        let size = tar::Header::from_byte_slice(&self.header).entry_size().ok();
        match size.and_then(|size| size.checked_next_multiple_of(BLOCK as u64)) {
            Some(padded) if self.empty_headers == 0 => self.content = padded,
            _ => self.damaged = true,
        }
    }
}

impl<W: AsyncWrite + Unpin> AsyncWrite for ArchiveEnd<W> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.out).poll_write(context, bytes))?;
        self.follow(&bytes[..written]);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.out).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.out).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_whole<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> bool {
        let mut end = ArchiveEnd::new(());
        chunks.into_iter().for_each(|chunk| end.follow(chunk));
        end.was_reached()
    }

    #[test]
    fn no_part_of_an_archive_passes_for_the_whole_even_if_it_ends_in_zeros() {
        let mut builder = tar::Builder::new(Vec::new());
        for size in [0, 3000, 2048] {
            let mut header = tar::Header::new_ustar();
            header.set_size(size as u64);
            builder.append_data(&mut header, "zeros", &vec![0; size][..]).unwrap();
        }
        let archive = builder.into_inner().unwrap();
        assert!([1, 7, 512, 513, 1 << 20].into_iter().all(|size| is_whole(archive.chunks(size))));
        assert!((0..archive.len()).all(|length| !is_whole([&archive[..length]])));
        assert!(!is_whole([&[b'x'; BLOCK][..], &[0; 2 * BLOCK]]));
    }

    #[test]
    fn a_member_may_be_larger_than_an_octal_size_can_say() {
        let (mut header, zeros) = (tar::Header::new_ustar(), vec![0; 1 << 20]);
        header.set_size(9 << 30);
        let start = || [&header.as_bytes()[..]].into_iter().chain(std::iter::repeat_n(&zeros[..], 9 << 10));
        assert!(!is_whole(start()));
        assert!(is_whole(start().chain([&zeros[..2 * BLOCK]])));
    }
}

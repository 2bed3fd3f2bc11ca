//! Blanks the `:authority` of incoming requests.
//!
//! To register a plugin, kubelet dials the socket by its bare path, and grpc-go then sends that path as the
//! authority. The HTTP/2 library resets such a stream before any middleware can see it. The value means nothing on
//! a Unix socket, so it is overwritten where it lies in the byte stream. No length changes, and HPACK's table
//! stays in step because the entry can only shrink.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::UnixStream,
};
use tonic::transport::server::Connected;

const PREFACE_BYTES: usize = 24;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const PADDED_OR_PRIORITY: u8 = 0x28;
/// The index of `:authority` in HPACK's static table.
const AUTHORITY_INDEX: u8 = 1;
const HUFFMAN: u8 = 0x80;

pub struct Connection {
    socket: UnixStream,
    scrubber: Scrubber,
}

impl From<UnixStream> for Connection {
    fn from(socket: UnixStream) -> Self {
        Self { socket, scrubber: Scrubber::default() }
    }
}

struct Scrubber {
    frame: Frame,
    field: Field,
}

/// The position in the stream of frames (RFC 9113, section 4.1).
#[derive(Clone, Copy)]
enum Frame {
    Head { bytes: [u8; 9], seen: usize },
    Skip(usize),
    Fields(usize),
}

/// The position in a block of header fields (RFC 7541, section 6).
#[derive(Clone, Copy)]
enum Field {
    Start,
    /// The further bytes of a large index.
    Index {
        value_follows: bool,
    },
    Length(Text),
    LongLength {
        text: Text,
        length: usize,
        shift: u32,
    },
    Bytes {
        text: Text,
        left: usize,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Text {
    Name,
    Value,
    Authority,
}

impl Default for Scrubber {
    fn default() -> Self {
        Self { frame: Frame::Skip(PREFACE_BYTES), field: Field::Start }
    }
}

impl Scrubber {
    fn scrub(&mut self, mut input: &mut [u8]) {
        while let Some(byte) = input.first_mut() {
            let mut used = 1;
            self.frame = match self.frame {
                Frame::Skip(0) | Frame::Fields(0) => {
                    used = 0;
                    Frame::Head { bytes: [0; 9], seen: 0 }
                }
                Frame::Skip(left) => {
                    used = left.min(input.len());
                    Frame::Skip(left - used)
                }
                Frame::Fields(left) => {
                    self.field = self.field.step(byte);
                    Frame::Fields(left - 1)
                }
                Frame::Head { mut bytes, seen: seen @ ..8 } => {
                    bytes[seen] = *byte;
                    Frame::Head { bytes, seen: seen + 1 }
                }
                Frame::Head { bytes: [high, middle, low, kind, flags, ..], .. } => {
                    let length = usize::from(high) << 16 | usize::from(middle) << 8 | usize::from(low);
                    match kind {
                        // grpc-go never pads a frame or gives it a priority, so this is another client, and the rest of
                        // its bytes are left alone.
                        HEADERS if flags & PADDED_OR_PRIORITY != 0 => Frame::Skip(usize::MAX),
                        HEADERS | CONTINUATION => Frame::Fields(length),
                        _ => Frame::Skip(length),
                    }
                }
            };
            input = &mut input[used..];
        }
    }
}

impl Field {
    fn step(self, byte: &mut u8) -> Self {
        let (more, low_bits) = (*byte & 0x80 != 0, usize::from(*byte & 0x7f));
        match self {
            Self::Start => {
                let (mask, value_follows) = match *byte {
                    0x80.. => (0x7f, false),
                    0x40.. => (0x3f, true),
                    0x20.. => (0x1f, false),
                    _ => (0x0f, true),
                };
                match *byte & mask {
                    index if index == mask => Self::Index { value_follows },
                    _ if !value_follows => Self::Start,
                    0 => Self::Length(Text::Name),
                    AUTHORITY_INDEX => Self::Length(Text::Authority),
                    _ => Self::Length(Text::Value),
                }
            }
            Self::Index { .. } if more => self,
            Self::Index { value_follows: true } => Self::Length(Text::Value),
            Self::Index { value_follows: false } => Self::Start,
            Self::Length(text) => {
                if text == Text::Authority {
                    *byte &= !HUFFMAN;
                }
                if low_bits == 0x7f {
                    Self::LongLength { text, length: low_bits, shift: 0 }
                } else {
                    Self::bytes(text, low_bits)
                }
            }
            Self::LongLength { text, length, shift } => {
                let length = length.saturating_add(low_bits.unbounded_shl(shift));
                if more {
                    Self::LongLength { text, length, shift: shift.saturating_add(7) }
                } else {
                    Self::bytes(text, length)
                }
            }
            Self::Bytes { text, left } => {
                if text == Text::Authority {
                    *byte = b'x';
                }
                Self::bytes(text, left - 1)
            }
        }
    }

    fn bytes(text: Text, left: usize) -> Self {
        match (left, text) {
            (0, Text::Name) => Self::Length(Text::Value),
            (0, _) => Self::Start,
            _ => Self::Bytes { text, left },
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        self.scrubber.scrub(&mut buffer.filled_mut()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

impl Connected for Connection {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
        [&[0, 0, u8::try_from(payload.len()).unwrap(), kind, 0, 0, 0, 0, 1], payload].concat()
    }

    fn stream(authority: &[u8]) -> Vec<u8> {
        // These are an indexed field, a field with a new name that looks like an authority, and the authority itself.
        let fields = [b"\x83\x40\x02\x41\x01\x02\x41\x01\x41", authority, b"\x5f\x01v"].concat();
        let (first, second) = fields.split_at(12);
        [
            vec![b'p'; PREFACE_BYTES],
            frame(4, b""),
            frame(HEADERS, first),
            frame(CONTINUATION, second),
            frame(0, b"\x41\x01/"),
        ]
        .concat()
    }

    #[test]
    fn only_the_authority_changes_however_the_bytes_arrive() {
        for chunk in 1..100 {
            let (mut bytes, mut scrubber) = (stream(b"\x85/a/b/"), Scrubber::default());
            bytes.chunks_mut(chunk).for_each(|part| scrubber.scrub(part));
            assert_eq!(bytes, stream(b"\x05xxxxx"), "in chunks of {chunk}");
        }
    }
}

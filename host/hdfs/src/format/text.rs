//! Lines of text, compressed as a whole.
//!
//! A gzip file is one member, since some readers stop after the first. With the other codecs it
//! is one stream after another, as Flume writes and Hadoop reads.

use std::io;

use flate2::FlushCompress;
use flumewasm_event::Event;

use super::codec::{Codec, GZIP_HEADER, deflate, gzip_trailer};
use super::{Block, Layout};

/// An empty deflate block, marked as the last.
const DEFLATE_END: [u8; 2] = [3, 0];

#[rustfmt::skip]
const LZOP_HEADER: [u8; 38] = [
    0x89, b'L', b'Z', b'O', 0, b'\r', b'\n', 0x1a, b'\n',
    0x10, 0x10, 0x20, 0x50, 0x09, 0x40, // versions: lzop, the library, the least to extract
    1, 5,                               // LZO1X-1, level 5
    0, 0, 0, 0,                         // no checksums on blocks
    0, 0, 0x81, 0xa4,                   // mode 0644
    0, 0, 0, 0, 0, 0, 0, 0, 0,          // no time, no name
    0x1f, 0x06, 0x02, 0x05,             // Adler-32 of all after the magic
];

pub(super) struct Text {
    pub(super) headers: bool,
    pub(super) newline: bool,
}

impl Layout for Text {
    fn record(&self, event: Event<'_>, records: &mut Vec<u8>) {
        if self.headers {
            records.push(b'{');
            for (index, (name, value)) in event.headers().enumerate() {
                let separator = if index == 0 { "" } else { ", " };
                for text in [separator, name, "=", value] {
                    records.extend_from_slice(text.as_bytes());
                }
            }
            records.extend_from_slice(b"} ");
        }
        records.extend_from_slice(event.body());
        if self.newline {
            records.push(b'\n');
        }
    }

    fn header(&self, _block: &Block, codec: &Codec, out: &mut Vec<u8>) {
        match codec {
            Codec::Gzip(_) => out.extend(GZIP_HEADER),
            Codec::Lzop => out.extend(LZOP_HEADER),
            _ => {}
        }
    }

    fn block(&mut self, block: &mut Block, codec: &mut Codec, out: &mut Vec<u8>) -> io::Result<()> {
        let Codec::Gzip(compress) = codec else {
            return codec.stream(&block.records, out);
        };
        block.checksum.update(&block.records);
        deflate(compress, &block.records, FlushCompress::Sync, out)
    }

    fn trailer(&self, block: &Block, codec: &Codec, out: &mut Vec<u8>) {
        match codec {
            Codec::Gzip(_) => {
                out.extend(DEFLATE_END);
                gzip_trailer(&block.checksum, out);
            }
            Codec::Lzop => out.extend([0; 4]),
            _ => {}
        }
    }

    fn is_bare(&self, codec: &Codec) -> bool {
        matches!(codec, Codec::None)
    }

    fn leaves_no_trace(&self, event: Event<'_>) -> bool {
        !self.newline && !self.headers && event.body().is_empty()
    }
}

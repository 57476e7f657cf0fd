//! A stream of bytes, compressed a block at a time.

use std::io::{self, Write};

use flumewasm_rows::Codec;

use crate::compression::{BLOCK_BYTES, compress};
use crate::proto;

/// What values go through on their way into a stream.
pub(crate) trait Encoder {
    fn stream(&self) -> &Stream;

    fn memory(&self) -> usize;

    /// Moves into the stream all that can go while more may follow.
    fn flush(&mut self) -> &mut Stream;

    /// Moves everything into the stream.
    fn finish(&mut self) -> &mut Stream {
        self.flush()
    }

    /// Appends the numbers by which a reader finds the next value.
    fn put_position(&mut self, position: &mut Vec<u64>);
}

/// Writes the streams of a stripe, and lists them for its footer.
pub(crate) struct StreamWriter<'a> {
    pub out: &'a mut dyn Write,
    pub streams: Vec<proto::Stream>,
}

impl StreamWriter<'_> {
    pub fn write(&mut self, column: u32, kind: u32, encoder: &mut dyn Encoder) -> io::Result<()> {
        let length: u64 = encoder.finish().drain(self.out)?;
        self.streams.push(proto::Stream {
            kind,
            column,
            length,
        });
        Ok(())
    }

    pub fn length(&self) -> u64 {
        self.streams.iter().map(|stream| stream.length).sum()
    }
}

pub(crate) struct Stream {
    codec: Codec,
    /// Full, and compressed.
    blocks: Vec<Vec<u8>>,
    block_bytes: usize,
    open: Vec<u8>,
    /// Where the last stride begins, if the stream is not compressed.
    last_position: Option<usize>,
}

impl Stream {
    pub fn new(codec: Codec) -> Self {
        Self {
            codec,
            blocks: Vec::new(),
            block_bytes: 0,
            open: Vec::new(),
            last_position: None,
        }
    }

    #[inline]
    pub fn extend(&mut self, bytes: &[u8]) {
        if bytes.len() <= self.open.capacity() - self.open.len() {
            self.open.extend_from_slice(bytes);
        } else {
            self.grow_and_extend(bytes);
        }
    }

    /// Grows by powers of two, so that the open block's capacity never passes [`BLOCK_BYTES`].
    #[cold]
    fn grow_and_extend(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.open.len() >= BLOCK_BYTES {
                self.end_block();
            }
            let (now, later) = bytes.split_at(bytes.len().min(BLOCK_BYTES - self.open.len()));
            bytes = later;
            // A whole block needs no copy.
            if now.len() == BLOCK_BYTES && !later.is_empty() {
                self.add_block(compress(self.codec, now));
                continue;
            }
            let capacity: usize = (self.open.len() + now.len()).next_power_of_two();
            self.open.reserve_exact(capacity - self.open.len());
            self.open.extend_from_slice(now);
        }
    }

    #[inline]
    fn varint(&mut self, mut value: u128) {
        while value >= 0x80 {
            self.extend(&[value as u8 | 0x80]);
            value >>= 7;
        }
        self.extend(&[value as u8]);
    }

    #[inline]
    pub fn signed_varint(&mut self, value: i128) {
        self.varint(((value << 1) ^ (value >> 127)) as u128);
    }

    /// About what it will take in the file. The open block is taken to compress as the others did.
    pub fn size(&self) -> usize {
        match self.blocks.len() {
            0 => self.open.len(),
            full => self.block_bytes + self.open.len() * (self.block_bytes / full) / BLOCK_BYTES,
        }
    }

    pub fn visit_buffers(&mut self, visit: &mut dyn FnMut(&mut Vec<u8>)) {
        for buffer in self.blocks.iter_mut().chain([&mut self.open]) {
            visit(buffer);
        }
    }

    /// Writes the stream out, frees its memory and gives its length in the file.
    pub fn drain(&mut self, out: &mut dyn Write) -> io::Result<u64> {
        // Java's reader cannot seek to the very end, where strides of nothing but NULLs begin.
        let length: usize = self.block_bytes + self.open.len();
        if length > 0 && self.last_position == Some(length) {
            self.extend(&[0]);
        }
        if !self.open.is_empty() {
            self.end_block();
        }
        let full: Self = std::mem::replace(self, Self::new(self.codec));
        for block in &full.blocks {
            out.write_all(block)?;
        }
        Ok(full.block_bytes as u64)
    }

    fn end_block(&mut self) {
        self.add_block(compress(self.codec, &self.open));
        self.open.clear();
    }

    fn add_block(&mut self, block: Vec<u8>) {
        self.block_bytes += block.len();
        self.blocks.push(block);
    }
}

impl Encoder for Stream {
    fn stream(&self) -> &Stream {
        self
    }

    fn memory(&self) -> usize {
        self.block_bytes + self.open.capacity()
    }

    fn flush(&mut self) -> &mut Stream {
        self
    }

    fn put_position(&mut self, position: &mut Vec<u64>) {
        let (block, within) = (self.block_bytes as u64, self.open.len() as u64);
        match self.codec {
            Codec::None => {
                self.last_position = Some(self.block_bytes + self.open.len());
                position.push(block + within);
            }
            _ => position.extend([block, within]),
        }
    }
}

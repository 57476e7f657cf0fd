//! Runs of bytes and of bits.
//!
//! A header of 0 to 127 starts a run of 3 to 130 bytes; -1 to -128 starts that many literals.

use flumewasm_rows::Codec;

use crate::stream::{Encoder, Stream};

const SHORTEST_RUN: usize = 3;
const MAX_LITERALS: usize = 128;

pub(crate) struct ByteRuns {
    /// No more than one header can cover, whether as a run or as literals.
    pending: Vec<u8>,
    stream: Stream,
}

impl ByteRuns {
    pub fn new(codec: Codec) -> Self {
        Self {
            pending: Vec::new(),
            stream: Stream::new(codec),
        }
    }

    #[inline]
    pub fn push(&mut self, byte: u8) {
        self.pending.push(byte);
        if self.pending.len() == MAX_LITERALS {
            self.emit();
        }
    }

    fn emit(&mut self) {
        let put_literals = |stream: &mut Stream, literals: &[u8]| {
            if !literals.is_empty() {
                stream.extend(&[(literals.len() as u8).wrapping_neg()]);
                stream.extend(literals);
            }
        };
        let (mut written, mut at): (usize, usize) = (0, 0);
        for run in self.pending.chunk_by(PartialEq::eq) {
            if run.len() >= SHORTEST_RUN {
                put_literals(&mut self.stream, &self.pending[written..at]);
                self.stream
                    .extend(&[(run.len() - SHORTEST_RUN) as u8, run[0]]);
                written = at + run.len();
            }
            at += run.len();
        }
        put_literals(&mut self.stream, &self.pending[written..]);
        self.pending.clear();
    }
}

impl Encoder for ByteRuns {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn memory(&self) -> usize {
        self.stream.memory() + self.pending.capacity()
    }

    fn flush(&mut self) -> &mut Stream {
        self.emit();
        self.pending = Vec::new();
        &mut self.stream
    }

    fn put_position(&mut self, position: &mut Vec<u64>) {
        self.flush().put_position(position);
        position.push(0);
    }
}

/// Booleans, eight to a byte with the first in the highest bit.
pub(crate) struct Bits {
    byte: u8,
    used: u8,
    bytes: ByteRuns,
}

impl Bits {
    pub fn new(codec: Codec) -> Self {
        Self {
            byte: 0,
            used: 0,
            bytes: ByteRuns::new(codec),
        }
    }

    pub fn extend(&mut self, bits: &[bool]) {
        let (head, rest) = bits.split_at(bits.len().min(usize::from(8 - self.used) % 8));
        head.iter().for_each(|&bit| self.push(bit));
        let (eights, tail) = rest.as_chunks::<8>();
        for eight in eights {
            // The product gathers the eight low bits in the top byte.
            let word = u64::from_le_bytes(eight.map(u8::from));
            (self.bytes).push((word.wrapping_mul(0x8040_2010_0804_0201) >> 56) as u8);
        }
        tail.iter().for_each(|&bit| self.push(bit));
    }

    #[inline]
    fn push(&mut self, bit: bool) {
        self.byte |= u8::from(bit) << (7 - self.used);
        self.used += 1;
        if self.used == 8 {
            self.emit();
        }
    }

    #[inline]
    fn emit(&mut self) {
        self.bytes.push(self.byte);
        (self.byte, self.used) = (0, 0);
    }
}

impl Encoder for Bits {
    fn stream(&self) -> &Stream {
        self.bytes.stream()
    }

    fn memory(&self) -> usize {
        self.bytes.memory()
    }

    fn flush(&mut self) -> &mut Stream {
        self.bytes.flush()
    }

    fn finish(&mut self) -> &mut Stream {
        if self.used > 0 {
            self.emit();
        }
        self.flush()
    }

    fn put_position(&mut self, position: &mut Vec<u64>) {
        self.bytes.put_position(position);
        position.push(self.used.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_examples_of_the_specification_come_out_the_same() {
        for (bytes, expected) in [
            (&[0; 100][..], &[0x61, 0][..]),
            (&[0x44, 0x45], &[0xfe, 0x44, 0x45]),
        ] {
            let (mut runs, mut out) = (ByteRuns::new(Codec::None), Vec::new());
            bytes.iter().for_each(|&byte| runs.push(byte));
            runs.finish().drain(&mut out).unwrap();
            assert_eq!(out, expected);
        }
    }
}

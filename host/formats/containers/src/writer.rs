//! One open file, and the way its blocks go out.

use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Framer;

/// A block is written out before it grows past this.
const BLOCK_BYTES: usize = 256 << 10;

/// Plain text is written in multiples of this, whatever line that cuts. Linux then fills its cache
/// in large pieces, and the buffers of many files fit in the processor's.
const PLAIN_BYTES: usize = 64 << 10;

/// More than any format adds to a body, headers aside.
const RECORD_OVERHEAD: usize = 24;

/// A file's records that are not yet written, and what a framer remembers between blocks.
#[derive(Default)]
pub(crate) struct Block {
    pub records: Vec<u8>,
    pub count: usize,
    /// What Avro and SequenceFile put between blocks.
    pub sync_marker: [u8; 16],
    /// What gzip puts at the end.
    pub checksum: flate2::Crc,
    header_written: bool,
}

/// The framer and the buffer that all the files of a container share.
pub(crate) struct BlockEncoder {
    framer: Box<dyn Framer>,
    framed: Vec<u8>,
}

impl BlockEncoder {
    pub fn new(framer: Box<dyn Framer>) -> Self {
        Self {
            framer,
            framed: Vec::new(),
        }
    }

    fn write(&mut self, block: &mut Block, is_last: bool, out: &mut dyn Write) -> io::Result<()> {
        let Self { framer, framed } = self;
        framed.clear();
        if !std::mem::replace(&mut block.header_written, true) {
            framer.header(block, framed);
        }
        if block.count > 0 {
            framer.block(block, framed)?;
        }
        if is_last {
            framer.trailer(block, framed);
        }
        out.write_all(framed)?;
        framed.clear();
        framed.shrink_to(2 * BLOCK_BYTES);
        Ok(())
    }
}

/// The part of one file that is still in memory.
pub struct ContainerWriter {
    block: Block,
    encoder: Option<Arc<Mutex<BlockEncoder>>>,
}

impl ContainerWriter {
    pub(crate) fn new(encoder: Option<Arc<Mutex<BlockEncoder>>>) -> Self {
        let block = Block {
            sync_marker: fastrand::u128(..).to_le_bytes(),
            ..Block::default()
        };
        Self { block, encoder }
    }

    /// Makes room for the record of a body, and gives the buffer to append it to.
    #[inline]
    pub(crate) fn next_record(
        &mut self,
        body_bytes: usize,
        out: &mut dyn Write,
    ) -> io::Result<&mut Vec<u8>> {
        let record_bytes = body_bytes + RECORD_OVERHEAD;
        let buffered = self.block.records.len();
        if self.encoder.is_none() {
            if buffered >= PLAIN_BYTES {
                self.write_plain(buffered - buffered % PLAIN_BYTES, out)?;
            }
        } else if self.block.count > 0 && buffered + record_bytes > BLOCK_BYTES {
            self.write_block(false, out)?;
            self.block.records.shrink_to(BLOCK_BYTES);
        }
        let records = &mut self.block.records;
        let needed = records.len() + record_bytes;
        // Powers of two meet `BLOCK_BYTES` exactly; doubling from any size would overshoot.
        if needed > records.capacity() {
            records.reserve_exact(needed.next_power_of_two() - records.len());
        }
        self.block.count += 1;
        Ok(records)
    }

    pub fn memory(&self) -> usize {
        self.block.records.capacity()
    }

    /// Writes the block out, and frees its memory.
    pub fn release(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.write_block(false, out)?;
        self.block.records = Vec::new();
        Ok(())
    }

    /// Writes the rest of the file.
    pub fn finish(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.write_block(true, out)
    }

    fn write_plain(&mut self, bytes: usize, out: &mut dyn Write) -> io::Result<()> {
        let records = &mut self.block.records;
        out.write_all(&records[..bytes])?;
        records.drain(..bytes);
        records.shrink_to(BLOCK_BYTES);
        Ok(())
    }

    fn write_block(&mut self, is_last: bool, out: &mut dyn Write) -> io::Result<()> {
        match &self.encoder {
            Some(encoder) => encoder.lock().write(&mut self.block, is_last, out)?,
            None => out.write_all(&self.block.records)?,
        }
        self.block.records.clear();
        self.block.count = 0;
        Ok(())
    }
}

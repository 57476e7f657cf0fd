//! What the columnar formats have in common.

use std::io::{self, Write};

use crate::{Row, Summary};

/// How the contents of a columnar file are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    /// Parquet calls it gzip.
    Zlib,
    Snappy,
    Zstd,
}

impl Codec {
    /// Reads a value of the table property `orc.compress` or `parquet.compression`.
    pub fn from_name(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "none" | "uncompressed" => Some(Self::None),
            "zlib" | "gzip" => Some(Self::Zlib),
            "snappy" => Some(Self::Snappy),
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// A guess at what `bytes` of values that all differ will take in a file.
    pub fn guess_size(self, bytes: usize) -> usize {
        if self == Self::None { bytes } else { bytes / 2 }
    }
}

/// Writes one columnar file, a row group at a time. ORC calls a row group a stripe.
///
/// The caller decides when a row group ends, and passes the same output each time. After an error
/// the file is beyond repair. Each of its measures takes time for every column.
pub trait ColumnarWriter: Send {
    /// Adds a row to the open row group. The row must have passed the format's check. Other threads
    /// may encode it, but no result depends on how far they have got.
    fn push(&mut self, row: &Row);

    /// The memory that the open row group takes.
    fn buffered_bytes(&self) -> usize;

    /// The memory that stays in use until the file ends: each column's state, and the footer.
    fn retained_bytes(&self) -> usize;

    /// About how long the file would be if it ended now. Rows count at their plain size until some
    /// have been compressed.
    fn size(&self) -> u64;

    /// Shows `visit` the buffers of the open row group, always in the same order. It may take their
    /// contents away, if it puts them back by a second call before the writer is used again.
    fn visit_buffers(&mut self, visit: &mut dyn FnMut(&mut Vec<u8>));

    /// Writes the open row group, if it has rows, and frees its memory.
    fn end_row_group(&mut self, out: &mut dyn Write) -> io::Result<()>;

    /// Writes the rest of the file.
    fn finish(self: Box<Self>, out: &mut dyn Write) -> io::Result<Summary>;
}

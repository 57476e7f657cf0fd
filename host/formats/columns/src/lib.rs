//! What the writers of ORC and Parquet share: dictionaries, compression, varints, and the threads
//! that encode columns.

mod compression;
mod dictionary;
mod encoders;
mod forecast;

use std::io::{self, BufWriter, Write};

pub use compression::{Method, compress};
pub use dictionary::{Dictionary, Mark, prefixed, put_prefixed};
pub use encoders::{ColumnEncoder, Encoders};
pub use forecast::Forecast;

/// Appends `value` seven bits at a time, the lowest first.
#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Runs `write` behind a buffer, so that short pages and streams reach `out` together.
pub fn gather_writes(
    out: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    write(&mut out)?;
    // Unlike `flush`, this leaves the output's own buffers alone.
    out.into_inner().map_err(|error| error.into_error())?;
    Ok(())
}

/// How many bits `value` takes, and at least one.
#[inline]
pub fn bit_width(value: u64) -> usize {
    (value | 1).ilog2() as usize + 1
}

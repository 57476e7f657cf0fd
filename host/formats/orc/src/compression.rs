//! Compressed blocks. Each follows three bytes that hold its length, shifted left by one bit. That
//! bit is set if the block is stored uncompressed.

use std::io::{self, Read};

use flumewasm_columns::Method;
use flumewasm_rows::Codec;

/// The most bytes that one of our blocks expands to.
pub(crate) const BLOCK_BYTES: usize = 256 << 10;

const NONE: u32 = 0;
const ZLIB: u32 = 1;
const SNAPPY: u32 = 2;
const ZSTD: u32 = 5;

/// The number by which a postscript names the codec.
pub(crate) fn kind(codec: Codec) -> u32 {
    match codec {
        Codec::None => NONE,
        Codec::Zlib => ZLIB,
        Codec::Snappy => SNAPPY,
        Codec::Zstd => ZSTD,
    }
}

/// Makes one block of at most [`BLOCK_BYTES`].
pub(crate) fn compress(codec: Codec, plain: &[u8]) -> Vec<u8> {
    let method: Method = match codec {
        Codec::None => return plain.to_vec(),
        Codec::Zlib => Method::Deflate,
        Codec::Snappy => Method::Snappy,
        Codec::Zstd => Method::Zstd,
    };
    let block = |body: &[u8], is_plain: bool| {
        let header: usize = body.len() << 1 | usize::from(is_plain);
        [&header.to_le_bytes()[..3], body].concat()
    };
    // If compressing fails or gains nothing, the format takes the block as it is.
    let if_smaller = |shrunk: &[u8]| (shrunk.len() < plain.len()).then(|| block(shrunk, false));
    let shrunk = flumewasm_columns::compress(method, plain, if_smaller);
    shrunk.ok().flatten().unwrap_or_else(|| block(plain, true))
}

/// Expands blocks of the codec of this [`kind`]. Gives `None` if they are malformed, or if they
/// expand to more than `limit` bytes.
pub(crate) fn decompress(kind: u32, mut blocks: &[u8], limit: u64) -> Option<Vec<u8>> {
    if kind == NONE {
        return Some(blocks.to_vec());
    }
    let mut plain = Vec::new();
    while let [low, middle, high, rest @ ..] = blocks {
        let header = u32::from_le_bytes([*low, *middle, *high, 0]);
        let block;
        (block, blocks) = rest.split_at_checked(header as usize >> 1)?;
        let room = limit.checked_sub(plain.len() as u64)?;
        let decoder: Box<dyn Read> = match kind {
            _ if header & 1 == 1 => Box::new(block),
            ZLIB => Box::new(flate2::read::DeflateDecoder::new(block)),
            ZSTD => Box::new(zstd::Decoder::new(block).ok()?),
            SNAPPY if snap::raw::decompress_len(block).ok()? as u64 <= room => {
                let bytes = snap::raw::Decoder::new().decompress_vec(block).ok()?;
                Box::new(io::Cursor::new(bytes))
            }
            _ => return None,
        };
        decoder.take(room + 1).read_to_end(&mut plain).ok()?;
    }
    (blocks.is_empty() && plain.len() as u64 <= limit).then_some(plain)
}

//! Compressors belong to the thread, not the file, so that many open files cost only their data.

use std::cell::RefCell;
use std::io::{self, Cursor, Write};

use flate2::write::GzEncoder;
use flate2::{Compress, Compression, FlushCompress};

/// What the libraries of ORC and Arrow use. Columns gain little from more.
const ZSTD_LEVEL: i32 = 1;

const DEFLATE_LEVEL: Compression = Compression::new(3);

/// A thread keeps no more room than this for what it compresses.
const KEPT_ROOM_BYTES: usize = 512 << 10;

/// How one block or page is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// With no header.
    Deflate,
    Gzip,
    Snappy,
    Zstd,
}

#[derive(Default)]
struct Compressors {
    deflate: Option<Compress>,
    snappy: Option<snap::raw::Encoder>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    /// Room for what they make. It is initialised, and so is not cleared between uses.
    room: Vec<u8>,
}

thread_local! {
    static COMPRESSORS: RefCell<Compressors> = RefCell::default();
}

/// Compresses `plain`, and lends the result to `keep`, which copies it to where it belongs.
pub fn compress<T>(method: Method, plain: &[u8], keep: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    COMPRESSORS.with_borrow_mut(|own| {
        let kept: io::Result<T> = (own.compress(method, plain)).map(|it| keep(&own.room[..it]));
        if own.room.len() > KEPT_ROOM_BYTES {
            own.room = Vec::new();
        }
        kept
    })
}

impl Compressors {
    /// Returns how much of the room it has filled.
    fn compress(&mut self, method: Method, plain: &[u8]) -> io::Result<usize> {
        // No method makes more than this.
        let most: usize = plain.len() + plain.len() / 4 + 128;
        if self.room.len() < most {
            self.room = vec![0; most];
        }
        let room: &mut [u8] = &mut self.room;
        match method {
            Method::Deflate => {
                let new = || Compress::new(DEFLATE_LEVEL, false);
                let deflate: &mut Compress = self.deflate.get_or_insert_with(new);
                deflate.reset();
                match deflate.compress(plain, room, FlushCompress::Finish)? {
                    flate2::Status::StreamEnd => Ok(deflate.total_out() as usize),
                    _ => Err(io::Error::other("a block grew by being compressed")),
                }
            }
            Method::Gzip => {
                let mut gzip = GzEncoder::new(Cursor::new(room), Compression::default());
                gzip.write_all(plain)?;
                Ok(gzip.finish()?.position() as usize)
            }
            Method::Snappy => {
                let snappy = self.snappy.get_or_insert_with(snap::raw::Encoder::new);
                Ok(snappy.compress(plain, room)?)
            }
            Method::Zstd => match &mut self.zstd {
                Some(zstd) => zstd,
                none => none.insert(zstd::bulk::Compressor::new(ZSTD_LEVEL)?),
            }
            .compress_to_buffer(plain, room),
        }
    }
}

//! One column's pages in the open row group, encoded and compressed.
//!
//! A chunk begins with a dictionary. The first page that shows it not to be worth its room is plain,
//! and so are all after that one.

use std::io::{self, Write};

use bytes::Bytes;
use flumewasm_columns::{
    ColumnEncoder, Dictionary, Mark, Method, bit_width, compress, prefixed, put_prefixed,
};
use flumewasm_rows::{Codec, Column, ColumnSummary, TimeZone, Type};
use parquet::basic::{Compression, Encoding, PageType, Type as Physical};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::page::PlainPage;
use crate::statistics::{Order, Tally};
use crate::{Dialect, hybrid, int96};

/// Readers hold a column's whole dictionary, so it takes no more values beyond this.
const MAX_DICTIONARY_BYTES: usize = 2 << 20;

/// What the footer says of a chunk that has been written.
pub(crate) struct Written {
    pub metadata: ColumnChunkMetaData,
    pub column_index: ColumnIndexMetaData,
    pub offset_index: OffsetIndexMetaData,
}

/// The values of some rows.
pub(crate) struct PageBatch {
    pub plain: PlainPage,
    pub rows: usize,
    /// Whether the chunk ends with them.
    pub is_last: bool,
}

/// A page with its header.
struct EncodedPage {
    bytes: Vec<u8>,
    uncompressed_bytes: usize,
    rows: usize,
}

/// Writes one column's chunks, one after another.
pub(crate) struct ChunkWriter {
    column: ColumnDescPtr,
    order: Order,
    codec: Codec,
    /// The zone whose clocks the values show, if they become `INT96`.
    zone: Option<TimeZone>,
    /// Hive 2 does not see the bounds of text, and fails on a count of NULLs that has none.
    hides_nulls: bool,
    open: Chunk,
    /// Of the chunks so far, if the column has an id.
    file: Tally,
    file_bytes: u64,
    /// Why a page is missing from the open chunk.
    failure: Option<io::Error>,
}

struct Chunk {
    dictionary: Dictionary,
    pages: Vec<EncodedPage>,
    /// How many of the first pages use the dictionary.
    dictionary_pages: usize,
    page_bytes: usize,
    index: ColumnIndexBuilder,
    tally: Tally,
}

impl Chunk {
    fn new(physical: Physical) -> Self {
        Self {
            dictionary: Dictionary::default(),
            pages: Vec::new(),
            dictionary_pages: 0,
            page_bytes: 0,
            index: ColumnIndexBuilder::new(physical),
            tally: Tally::default(),
        }
    }
}

impl ColumnEncoder for ChunkWriter {
    type Batch = PageBatch;

    fn encode(&mut self, batch: PageBatch) {
        if let Err(error) = self.add_page(batch.plain, batch.rows, batch.is_last) {
            self.failure = Some(error);
        }
    }
}

impl ChunkWriter {
    pub fn new(column: ColumnDescPtr, kind: &Type, codec: Codec, dialect: &Dialect) -> Self {
        let physical: Physical = column.physical_type();
        let is_hive: bool = matches!(dialect, Dialect::Hive(_));
        let is_top_level: bool = column.path().parts().len() == 1;
        Self {
            order: Order::of(&column, kind),
            codec,
            zone: match (dialect, kind) {
                (Dialect::Hive(zone), Type::Timestamp) => Some(zone.clone()),
                (Dialect::Hive(_), Type::Instant) => Some(TimeZone::UTC),
                _ => None,
            },
            hides_nulls: is_hive && is_top_level && physical == Physical::BYTE_ARRAY,
            open: Chunk::new(physical),
            file: Tally::default(),
            file_bytes: 0,
            failure: None,
            column,
        }
    }

    fn add_page(&mut self, mut plain: PlainPage, rows: usize, is_last: bool) -> io::Result<()> {
        plain.settle();
        if let Some(zone) = &self.zone {
            int96::convert(zone, &mut plain.values);
        }
        let mut tally = Tally {
            values: plain.definitions.len() as u64,
            nulls: plain.nulls() as u64,
            ..Tally::default()
        };
        let mut body: Vec<u8> = Vec::new();
        put_levels(&plain.repetitions, self.column.max_rep_level(), &mut body);
        put_levels(&plain.definitions, self.column.max_def_level(), &mut body);
        let encoding: Encoding = self.put_values(&plain, is_last, &mut tally, &mut body);
        drop(plain);
        let page = self.compress(body, rows, |buf| Page::DataPage {
            buf,
            num_values: tally.values as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;

        let open: &mut Chunk = &mut self.open;
        let nulls = tally.nulls as i64;
        match self.order.plain(&tally.bounds) {
            _ if tally.is_all_null() => open.index.append(true, Vec::new(), Vec::new(), nulls),
            Some(it) if tally.nans == 0 => open.index.append(false, it.lower, it.upper, nulls),
            _ => open.index.to_invalid(),
        }
        open.tally.merge(&tally);
        open.dictionary_pages += usize::from(encoding != Encoding::PLAIN);
        open.page_bytes += page.bytes.len();
        open.pages.push(page);
        Ok(())
    }

    /// Appends the values to `body` in the encoding that suits them, and finds their bounds.
    fn put_values(
        &mut self,
        plain: &PlainPage,
        is_last: bool,
        tally: &mut Tally,
        body: &mut Vec<u8>,
    ) -> Encoding {
        let (order, open) = (self.order, &mut self.open);
        let is_boolean: bool = self.column.physical_type() == Physical::BOOLEAN;
        // With a dictionary, older Java readers skip decimals that match a filter, and fail on UUIDs.
        let is_fixed: bool = self.column.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY;
        let tries_dictionary =
            !is_boolean && !is_fixed && open.dictionary_pages == open.pages.len();
        // Text is slow to compare, so it is left to the dictionary, which shows each value once.
        if !tries_dictionary || plain.width.is_some() {
            (tally.bounds, tally.nans) = order.measure(plain);
        }
        if tries_dictionary {
            let (before, values): (Mark, &[u8]) = (open.dictionary.mark(), &plain.values);
            let mut ids: Vec<u32> = Vec::with_capacity(plain.definitions.len());
            let put = |group: &[u32]| ids.extend_from_slice(group);
            open.dictionary.begin_batch();
            if let Some(width) = plain.width {
                let places = (0..values.len() / width).map(|at| at * width..(at + 1) * width);
                open.dictionary.intern(values, places, put, |_| {});
            } else {
                let note = |value: &[u8]| tally.bounds.add_bytes(value);
                open.dictionary.intern(values, prefixed(values), put, note);
            }
            let after: Mark = open.dictionary.mark();
            let width: usize = bit_width(after.count.saturating_sub(1) as u64);
            let new_values: usize = after.count - before.count;
            let new_bytes = (plain.width).map_or(after.bytes - before.bytes, |it| it * new_values);
            let pays_now: bool = new_bytes + (ids.len() * width).div_ceil(8) <= plain.values.len();
            // Even a few repeats in one page mean that later pages will have many.
            let will_pay: bool = !is_last && new_values * 20 <= ids.len() * 19;
            // A short last page says little, and readers can filter by a dictionary that is whole.
            let has_paid: bool = is_last && !open.pages.is_empty();
            if after.bytes <= MAX_DICTIONARY_BYTES && (pays_now || will_pay || has_paid) {
                body.push(width as u8);
                hybrid::encode(&ids, width, body);
                return Encoding::RLE_DICTIONARY;
            }
            open.dictionary.truncate(before);
        }
        if is_boolean {
            hybrid::pack(&plain.values, 1, body);
        } else {
            body.extend_from_slice(&plain.values);
        }
        Encoding::PLAIN
    }

    fn compress(
        &self,
        body: Vec<u8>,
        rows: usize,
        page: impl FnOnce(Bytes) -> Page,
    ) -> io::Result<EncodedPage> {
        let body_bytes: usize = body.len();
        let compressed: Bytes = match self.codec {
            Codec::None => body.into(),
            Codec::Zlib => compress(Method::Gzip, &body, Bytes::copy_from_slice)?,
            Codec::Snappy => compress(Method::Snappy, &body, Bytes::copy_from_slice)?,
            Codec::Zstd => compress(Method::Zstd, &body, Bytes::copy_from_slice)?,
        };
        // The header takes less than this.
        let mut out = TrackedWrite::new(Vec::with_capacity(compressed.len() + 32));
        let page = CompressedPage::new(page(compressed), body_bytes);
        let written = SerializedPageWriter::new(&mut out).write_page(page)?;
        Ok(EncodedPage {
            bytes: out.into_inner()?,
            uncompressed_bytes: written.uncompressed_size,
            rows,
        })
    }

    fn dictionary_page(&self, dictionary: Dictionary) -> io::Result<EncodedPage> {
        let Mark { count, bytes } = dictionary.mark();
        let mut body: Vec<u8> = Vec::with_capacity(bytes);
        for value in dictionary.values() {
            match self.column.physical_type() {
                Physical::BYTE_ARRAY => put_prefixed(&mut body, value),
                _ => body.extend_from_slice(value),
            }
        }
        self.compress(body, 0, |buf| Page::DictionaryPage {
            buf,
            num_values: count as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })
    }

    /// Writes the open chunk, which begins at `start` in the file, and frees its memory.
    pub fn write(&mut self, start: u64, out: &mut dyn Write) -> io::Result<Written> {
        self.failure.take().map_or(Ok(()), Err)?;
        let chunk = std::mem::replace(&mut self.open, Chunk::new(self.column.physical_type()));
        let has_dictionary: bool = chunk.dictionary_pages > 0;
        let plain_pages: usize = chunk.pages.len() - chunk.dictionary_pages;
        let counts = [
            (
                PageType::DICTIONARY_PAGE,
                Encoding::PLAIN,
                has_dictionary.into(),
            ),
            (
                PageType::DATA_PAGE,
                Encoding::RLE_DICTIONARY,
                chunk.dictionary_pages,
            ),
            (PageType::DATA_PAGE, Encoding::PLAIN, plain_pages),
        ];
        let counts = counts.into_iter().filter(|&(.., count)| count > 0);
        let encodings = counts.clone().map(|it| it.1).chain([Encoding::RLE]);
        let counts = counts.map(|(page_type, encoding, count)| PageEncodingStats {
            page_type,
            encoding,
            count: count as i32,
        });

        let start: i64 = start.cast_signed();
        let (mut end, mut uncompressed): (i64, usize) = (start, 0);
        let mut put = |page: &EncodedPage| {
            let offset: i64 = end;
            end += page.bytes.len() as i64;
            uncompressed += page.uncompressed_bytes;
            out.write_all(&page.bytes).map(|()| offset)
        };
        if has_dictionary {
            put(&self.dictionary_page(chunk.dictionary)?)?;
        }
        let mut offsets = OffsetIndexBuilder::new();
        for page in chunk.pages {
            offsets.append_offset_and_size(put(&page)?, page.bytes.len() as i32);
            offsets.append_row_count(page.rows as i64);
        }

        let mut metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(match self.codec {
                Codec::None => Compression::UNCOMPRESSED,
                Codec::Zlib => Compression::GZIP(Default::default()),
                Codec::Snappy => Compression::SNAPPY,
                Codec::Zstd => Compression::ZSTD(Default::default()),
            })
            .set_encodings(encodings.collect())
            .set_page_encoding_stats(counts.collect())
            .set_num_values(chunk.tally.values as i64)
            .set_total_compressed_size(end - start)
            .set_total_uncompressed_size(uncompressed as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(start))
            .set_data_page_offset(end - chunk.page_bytes as i64);
        let is_hidden = self.hides_nulls && chunk.tally.nulls > 0 && !chunk.tally.is_all_null();
        if !is_hidden && let Some(statistics) = chunk.tally.describe(&self.column, self.order) {
            metadata = metadata.set_statistics(statistics);
        }
        if self.column.self_type().get_basic_info().has_id() {
            self.file.merge(&chunk.tally);
        }
        self.file_bytes += (end - start).cast_unsigned();
        let has_index: bool = chunk.index.valid() && self.order != Order::None;
        let column_index = has_index.then(|| chunk.index.build()).transpose()?;
        Ok(Written {
            metadata: metadata.build()?,
            column_index: column_index.unwrap_or(ColumnIndexMetaData::NONE),
            offset_index: offsets.build(),
        })
    }

    /// What the file holds of `column`, if that has an id.
    pub fn summary(&self, column: &Column) -> Option<ColumnSummary> {
        Some(ColumnSummary {
            id: column.id?,
            kind: column.kind.clone(),
            is_repeated: self.column.max_rep_level() > 0,
            bytes: self.file_bytes,
            values: self.file.values,
            nulls: self.file.nulls,
            nans: matches!(self.order, Order::Float | Order::Double).then_some(self.file.nans),
            bounds: self.file.bounds.clone(),
        })
    }

    /// The memory of the buffers that [`buffers`](Self::buffers) gives, and of what it frees.
    pub fn memory(&self) -> usize {
        self.open.page_bytes + self.open.dictionary.memory()
    }

    /// The memory that the bounds of text take.
    pub fn bounds_memory(&self) -> usize {
        self.open.tally.bounds.memory() + self.file.bounds.memory()
    }

    /// What the pages of the open chunk take in the file.
    pub fn page_bytes(&self) -> usize {
        self.open.page_bytes
    }

    /// About what its dictionary will take there.
    pub fn dictionary_bytes(&self) -> usize {
        self.codec.guess_size(self.open.dictionary.mark().bytes)
    }

    pub fn buffers(&mut self) -> impl Iterator<Item = &mut Vec<u8>> {
        let pages = self.open.pages.iter_mut().map(|page| &mut page.bytes);
        pages.chain([self.open.dictionary.buffer()])
    }
}

/// Appends levels behind their length. A column that has only one level stores none.
fn put_levels(levels: &[u8], highest: i16, body: &mut Vec<u8>) {
    if highest > 0 {
        let start: usize = body.len() + 4;
        body.resize(start, 0);
        hybrid::encode(levels, bit_width(highest as u64), body);
        let length = (body.len() - start) as u32;
        body[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }
}

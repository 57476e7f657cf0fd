//! The file: its pages, its row groups, and its footer.

use std::io::{self, Write};
use std::sync::Arc;

use flumewasm_columns::{Encoders, Forecast, gather_writes};
use flumewasm_rows::{Codec, ColumnarWriter, Row, Schema, Summary, TimeZone, Unfit, Value};
use parquet::schema::types::SchemaDescriptor;

use crate::chunk::{ChunkWriter, PageBatch, Written};
use crate::footer::Footer;
use crate::page::{Levels, PlainPage};
use crate::shred::shred;
use crate::{int96, schema};

const MAGIC: &[u8] = b"PAR1";

/// Pages end together, at this many rows or at this many plain bytes among them.
const PAGE_ROWS: usize = 20_000;
const PAGE_BYTES: usize = 4 << 20;

/// Whose physical forms a file has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Timestamps are readings of this zone's clocks, stored as `INT96` instants. Decimals take the
    /// fewest fixed bytes.
    Hive(TimeZone),
    /// Timestamps are microseconds, and decimals of up to 18 digits are integers.
    Iceberg,
}

/// Checks that `row` suits `schema`, and that `dialect` can store its timestamps.
pub fn check(schema: &Schema, row: &Row, dialect: &Dialect) -> Result<(), Unfit> {
    schema.check(row, |value| match (value, dialect) {
        (Value::Timestamp(time), Dialect::Hive(zone)) => int96::check(zone, time),
        _ => Ok(()),
    })
}

/// Writes one Parquet file, of rows that have passed [`check`].
pub struct ParquetWriter {
    schema: Schema,
    /// Whether no column is nested, so that each has one page.
    is_flat: bool,
    dialect: Dialect,
    /// The rows that are in no page yet.
    plain: Vec<PlainPage>,
    plain_rows: usize,
    chunks: Encoders<ChunkWriter>,
    forecast: Forecast,
    /// What the bounds of text took when the chunks were last measured.
    bounds_memory: usize,
    /// The rows in the pages of the open row group.
    group_rows: u64,
    /// How many pages each column has in the file so far.
    pages: usize,
    /// The length of the file so far.
    length: u64,
    footer: Footer,
}

impl ParquetWriter {
    pub fn new(schema: &Schema, codec: Codec, dialect: &Dialect) -> io::Result<Self> {
        let descriptor = Arc::new(SchemaDescriptor::new(schema::root(schema, dialect)?));
        let columns = descriptor.columns().iter();
        let chunks = (columns.clone().zip(schema::leaves(schema)))
            .map(|(column, leaf)| ChunkWriter::new(column.clone(), &leaf.kind, codec, dialect));
        Ok(Self {
            schema: schema.clone(),
            is_flat: !schema.columns().iter().any(|it| it.kind.is_nested()),
            dialect: dialect.clone(),
            plain: columns.map(|column| PlainPage::new(column)).collect(),
            plain_rows: 0,
            chunks: Encoders::new(chunks),
            forecast: Forecast::default(),
            bounds_memory: 0,
            group_rows: 0,
            pages: 0,
            length: 0,
            footer: Footer::new(descriptor),
        })
    }

    #[inline]
    fn plain_bytes(&self) -> usize {
        self.plain.iter().map(PlainPage::bytes).sum()
    }

    fn plain_memory(&self) -> usize {
        self.plain.iter().map(PlainPage::memory).sum()
    }

    #[cold]
    fn end_pages(&mut self, is_last: bool) {
        self.measure();
        let (rows, bytes) = (std::mem::take(&mut self.plain_rows), self.plain_bytes());
        let is_first: bool = self.forecast.give(self.plain_memory(), bytes);
        let batches = self.plain.iter_mut().map(|page| PageBatch {
            plain: if is_last {
                page.take_last()
            } else {
                page.take()
            },
            rows,
            is_last,
        });
        self.chunks.start(batches, bytes);
        self.group_rows += rows as u64;
        self.pages += 1;
        if is_first {
            self.measure();
        }
    }

    /// Waits for the chunks, and notes what they take.
    fn measure(&mut self) {
        let chunks: &[Box<ChunkWriter>] = self.chunks.columns();
        let sum = |of: fn(&ChunkWriter) -> usize| chunks.iter().map(|it| of(it)).sum::<usize>();
        self.bounds_memory = sum(ChunkWriter::bounds_memory);
        self.forecast.measure(
            sum(ChunkWriter::memory),
            self.length + sum(ChunkWriter::page_bytes) as u64,
            sum(ChunkWriter::dictionary_bytes),
        );
    }

    /// Writes the start of the file, unless that is done.
    fn write_header(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.length == 0 {
            out.write_all(MAGIC)?;
            self.length = MAGIC.len() as u64;
        }
        Ok(())
    }

    fn write_chunks(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.write_header(out)?;
        let (start, mut written): (u64, Vec<Written>) = (self.length, Vec::new());
        for chunk in self.chunks.columns() {
            let chunk: Written = chunk.write(self.length, out)?;
            self.length += chunk.metadata.compressed_size().cast_unsigned();
            written.push(chunk);
        }
        self.footer
            .add(start, std::mem::take(&mut self.group_rows), written)
    }
}

impl ColumnarWriter for ParquetWriter {
    fn push(&mut self, row: &Row) {
        let mut bytes: usize = 0;
        if self.is_flat {
            for (index, page) in self.plain.iter_mut().enumerate() {
                page.push(row.values().get(index), Levels::default());
                bytes += page.bytes();
            }
        } else {
            let mut rest: &mut [PlainPage] = &mut self.plain;
            for (column, value) in self.schema.columns().iter().zip(row.values().iter()) {
                let used: usize = shred(column, value, Levels::default(), rest);
                rest = &mut rest[used..];
            }
            bytes = self.plain_bytes();
        }
        self.plain_rows += 1;
        if self.plain_rows == PAGE_ROWS || bytes >= PAGE_BYTES {
            self.end_pages(false);
        }
    }

    fn buffered_bytes(&self) -> usize {
        self.forecast.memory() + self.plain_memory()
    }

    fn retained_bytes(&self) -> usize {
        self.footer.memory(self.pages) + self.bounds_memory
    }

    fn size(&self) -> u64 {
        self.forecast.size(self.plain_bytes())
    }

    fn visit_buffers(&mut self, visit: &mut dyn FnMut(&mut Vec<u8>)) {
        let chunks = self.chunks.columns().iter_mut();
        let plain = self.plain.iter_mut().flat_map(PlainPage::buffers);
        for buffer in plain.chain(chunks.flat_map(|chunk| chunk.buffers())) {
            visit(buffer);
        }
    }

    fn end_row_group(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.plain_rows > 0 {
            self.end_pages(true);
        }
        // Room may have been made for rows that never came.
        self.plain
            .iter_mut()
            .for_each(|page| drop(page.take_last()));
        if self.group_rows > 0 {
            gather_writes(out, |out| self.write_chunks(out))?;
            self.measure();
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> io::Result<Summary> {
        self.end_row_group(out)?;
        self.write_header(out)?;
        let (rows, split_offsets) = (self.footer.rows(), self.footer.split_offsets());
        let tail: Vec<u8> = self.footer.encode(self.length, &self.dialect)?;
        out.write_all(&tail)?;
        let chunks = self.chunks.columns();
        let columns = chunks.iter().zip(schema::leaves(&self.schema));
        Ok(Summary {
            rows,
            bytes: self.length + tail.len() as u64,
            split_offsets,
            columns: columns
                .filter_map(|(chunk, it)| chunk.summary(it))
                .collect(),
        })
    }
}

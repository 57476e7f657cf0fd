//! The file: `ORC`, stripes, stripe statistics, footer, postscript, the postscript's length.

use std::io::{self, Write};
use std::mem::take;

use flumewasm_columns::{Encoders, Forecast, gather_writes};
use flumewasm_rows::{Codec, ColumnarWriter, Row, Schema, Summary, Type, Unfit, Value};
use prost::Message;

use crate::column::{self, ColumnBatch, ColumnWriter};
use crate::compression::{self, BLOCK_BYTES};
use crate::plain::{self, PlainColumn};
use crate::stream::{Encoder, Stream, StreamWriter};
use crate::{Acid, proto, types};

const MAGIC: &str = "ORC";

/// The highest that Hive 2.1 knows; it fails on any other.
const WRITER_VERSION: u32 = 4;

/// The rows that one entry of a row index covers.
const STRIDE_ROWS: u64 = 10_000;

/// A batch ends with its stride, or at this many plain bytes, which stay in the processor's cache.
const BATCH_BYTES: usize = 1 << 20;

/// Checks that `row` suits `schema`, and that ORC can store each value.
pub fn check(schema: &Schema, row: &Row) -> Result<(), Unfit> {
    schema.check(row, |value| match value {
        // Seconds are stored rounded toward zero, so this second's sign would be lost.
        Value::Timestamp(time) | Value::Instant(time)
            if time.seconds == -1 && time.nanos >= 1_000_000 =>
        {
            Err("lies within the last second of 1969, which ORC cannot store")
        }
        _ => Ok(()),
    })
}

/// Writes one ORC file, of rows that have passed [`check`].
pub struct OrcWriter {
    codec: Codec,
    acid: Option<Acid>,
    /// The struct of a whole row.
    root: Type,
    /// The rows that are in no batch yet.
    plain: Vec<PlainColumn>,
    plain_rows: u64,
    plain_bytes: usize,
    columns: Encoders<ColumnWriter>,
    forecast: Forecast,
    rows: u64,
    buffered_rows: u64,
    retained_bytes: usize,
    /// The length of the file so far.
    length: u64,
    stripes: Vec<proto::StripeInformation>,
    /// The `Metadata` message, a stripe at a time; protobuf lets its entries be appended.
    stripe_statistics: Stream,
}

/// What follows a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Rows,
    /// The stripe stays open, but its memory is taken.
    Pause,
    Stripe,
}

impl OrcWriter {
    /// Starts a plain file or, with `acid`, one bucket of a delta.
    pub fn new(schema: &Schema, codec: Codec, acid: Option<Acid>) -> io::Result<Self> {
        let mut fields = schema.columns().to_vec();
        if let Some(acid) = acid {
            fields = acid.wrap_columns(fields)?;
        }
        let root = Type::Struct(fields);
        let mut columns = Vec::with_capacity(root.column_count());
        column::add_writers(&root, codec, &mut columns);
        // The table's columns come last, and in order.
        let mut id: usize = columns.len();
        for (position, column) in schema.columns().iter().enumerate().rev() {
            id -= column.kind.column_count();
            if schema.bloom_filters().contains(&position) {
                columns[id].add_bloom_filters();
            }
        }
        let mut plain = Vec::with_capacity(columns.len());
        plain::add_columns(&root, &mut plain);
        let mut writer = Self {
            codec,
            acid,
            root,
            plain,
            plain_rows: 0,
            plain_bytes: 0,
            columns: Encoders::new(columns),
            forecast: Forecast::default(),
            rows: 0,
            buffered_rows: 0,
            retained_bytes: 0,
            length: 0,
            stripes: Vec::new(),
            stripe_statistics: Stream::new(codec),
        };
        writer.measure();
        Ok(writer)
    }

    /// Waits for the columns, and notes what they take.
    fn measure(&mut self) {
        let columns: &[Box<ColumnWriter>] = self.columns.columns();
        let sum = |of: fn(&ColumnWriter) -> usize| columns.iter().map(|it| of(it)).sum::<usize>();
        self.retained_bytes = sum(ColumnWriter::retained_bytes)
            + size_of_val(&*self.plain)
            + self.stripe_statistics.memory();
        self.forecast.measure(
            sum(ColumnWriter::memory),
            self.length + sum(ColumnWriter::size) as u64,
            sum(ColumnWriter::dictionary_size),
        );
    }

    fn plain_memory(&self) -> usize {
        self.plain.iter().map(PlainColumn::memory).sum()
    }

    /// Begins to encode the rows that wait.
    #[cold]
    fn end_batch(&mut self, next: Next) {
        self.measure();
        let (rows, bytes) = (take(&mut self.plain_rows), take(&mut self.plain_bytes));
        let is_first: bool = self.forecast.give(self.plain_memory(), bytes);
        let begins_stride = rows > 0 && (self.buffered_rows - rows).is_multiple_of(STRIDE_ROWS);
        let batches = self.plain.iter_mut().map(|column| ColumnBatch {
            plain: column.take(next == Next::Rows),
            begins_stride,
            ends_stripe: next == Next::Stripe,
        });
        // The end of a stripe is work for all the text that waits in dictionaries.
        let work: usize = match next {
            Next::Stripe => self.forecast.memory(),
            Next::Rows | Next::Pause => bytes,
        };
        self.columns.start(batches, work);
        if is_first || next != Next::Rows {
            self.measure();
        }
    }

    /// Writes the start of the file, unless that is done.
    fn write_header(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.length == 0 {
            out.write_all(MAGIC.as_bytes())?;
            self.length = MAGIC.len() as u64;
        }
        Ok(())
    }

    fn write_stripe(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let mut writer = StreamWriter {
            out,
            streams: Vec::new(),
        };
        for (id, column) in (0..).zip(self.columns.columns()) {
            column.write_index(id, &mut writer)?;
        }
        let index_length: u64 = writer.length();
        let columns = (0..).zip(self.columns.columns());
        let written = columns.map(|(id, column)| column.write_data(id, &mut writer));
        let (encodings, columns) = written.collect::<io::Result<_>>()?;
        let data_length: u64 = writer.length() - index_length;
        let statistics = proto::Metadata {
            stripes: vec![proto::StripeStatistics { columns }],
        };
        self.stripe_statistics.extend(&statistics.encode_to_vec());

        let footer = proto::StripeFooter {
            streams: writer.streams,
            columns: encodings,
            // Readers shift timestamps from this zone to theirs, keeping the clock's reading.
            writer_timezone: "UTC".into(),
        };
        let footer_length: u64 = self.write_message(&footer, out)?;
        self.stripes.push(proto::StripeInformation {
            offset: self.length,
            index_length,
            data_length,
            footer_length,
            number_of_rows: self.buffered_rows,
        });
        self.length += index_length + data_length + footer_length;
        Ok(())
    }

    /// Writes all that follows the stripes.
    fn write_tail(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let metadata_length: u64 = self.stripe_statistics.drain(out)?;
        let statistics = self.columns.columns().iter().map(|it| it.file_statistics());
        let metadata = self.acid.map(|acid| acid.metadata(&self.stripes));
        let mut described: Vec<proto::Type> = Vec::new();
        types::describe(&self.root, &mut described);
        let footer = proto::Footer {
            header_length: MAGIC.len() as u64,
            content_length: self.length,
            number_of_rows: self.rows,
            stripes: take(&mut self.stripes),
            types: described,
            metadata: metadata.unwrap_or_default(),
            statistics: statistics.collect(),
            row_index_stride: STRIDE_ROWS as u32,
            calendar: proto::CALENDAR_PROLEPTIC_GREGORIAN,
        };
        let footer_length: u64 = self.write_message(&footer, out)?;
        let postscript = proto::PostScript {
            footer_length,
            compression: compression::kind(self.codec),
            compression_block_size: BLOCK_BYTES as u64,
            version: vec![0, 12],
            metadata_length,
            writer_version: WRITER_VERSION,
            magic: MAGIC.into(),
        };
        let mut postscript: Vec<u8> = postscript.encode_to_vec();
        postscript.push(postscript.len() as u8);
        self.length += metadata_length + footer_length + postscript.len() as u64;
        out.write_all(&postscript)
    }

    fn write_message(&self, message: &impl Message, out: &mut dyn Write) -> io::Result<u64> {
        let mut stream = Stream::new(self.codec);
        stream.extend(&message.encode_to_vec());
        stream.drain(out)
    }

    /// Runs `write` behind a buffer, and after the file's header.
    fn write_buffered(
        &mut self,
        out: &mut dyn Write,
        write: fn(&mut Self, &mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        gather_writes(out, |out| {
            self.write_header(out)?;
            write(self, out)
        })
    }
}

impl ColumnarWriter for OrcWriter {
    fn push(&mut self, row: &Row) {
        let columns = &mut self.plain;
        self.plain_bytes += match self.acid {
            Some(acid) => plain::push_keyed_row(columns, acid.key(self.rows), row.values()),
            None => plain::push_row(columns, row.values()),
        };
        self.rows += 1;
        self.plain_rows += 1;
        self.buffered_rows += 1;
        if self.plain_bytes >= BATCH_BYTES || self.buffered_rows.is_multiple_of(STRIDE_ROWS) {
            self.end_batch(Next::Rows);
        }
    }

    fn buffered_bytes(&self) -> usize {
        self.forecast.memory() + self.plain_memory()
    }

    fn size(&self) -> u64 {
        self.forecast.size(self.plain_bytes)
    }

    fn retained_bytes(&self) -> usize {
        self.retained_bytes
    }

    fn visit_buffers(&mut self, visit: &mut dyn FnMut(&mut Vec<u8>)) {
        // When the buffers are put back, no rows wait, and nothing may be encoded before that.
        if self.plain_memory() > 0 {
            self.end_batch(Next::Pause);
        }
        for column in self.columns.columns() {
            column.visit_buffers(visit);
        }
        self.measure();
    }

    fn end_row_group(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.buffered_rows > 0 {
            self.end_batch(Next::Stripe);
            self.write_buffered(out, Self::write_stripe)?;
            self.buffered_rows = 0;
            self.measure();
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> io::Result<Summary> {
        self.end_row_group(out)?;
        let split_offsets: Vec<u64> = self.stripes.iter().map(|it| it.offset).collect();
        self.write_buffered(out, Self::write_tail)?;
        Ok(Summary {
            rows: self.rows,
            bytes: self.length,
            split_offsets,
            columns: Vec::new(),
        })
    }
}

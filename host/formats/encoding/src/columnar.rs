//! A columnar file whose row groups stay large, however little memory it may have.
//!
//! A file is either *direct* or *queued*. A direct file has a writer, and each row goes straight
//! into its columns. A queued file only packs its rows into bytes, which can move to the spill, and
//! encodes them when it is finished. It thus holds no state for each column, and no footer.
//!
//! - A file begins as a direct one while the sink's writers have few columns between them.
//! - A direct file that must free its memory ends its row group if that is large, or if the sink has
//!   few files. Otherwise it moves the group's buffers to the head of its queue, and stays queued.

use std::io::{self, BufRead, Write};

use flumewasm_orc::OrcWriter;
use flumewasm_parquet::{Dialect, ParquetWriter};
use flumewasm_rows::{Codec, ColumnarWriter, Row, Schema, Summary, Unfit};

use crate::spill::{Share, SpillQueue};
use crate::{Acid, FileEncoder, Release, Spill, packed};

/// A row group ends once it holds this much memory.
pub const ROW_GROUP_BYTES: usize = 32 << 20;

/// A writer is measured whenever it has taken rows of about this size.
const MEASURE_BYTES: usize = 16 << 10;

/// So few files have a useful row group each within any budget, and need no spill.
const FEW_FILES: usize = 8;

/// A footer of this size is a reason to finish a file when memory is short.
const LARGE_FOOTER_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) enum ColumnarFormat {
    Orc(Codec, Option<Acid>),
    Parquet(Codec, Dialect),
}

impl ColumnarFormat {
    #[inline]
    pub fn check(&self, schema: &Schema, row: &Row) -> Result<(), Unfit> {
        match self {
            Self::Orc(..) => flumewasm_orc::check(schema, row),
            Self::Parquet(_, dialect) => flumewasm_parquet::check(schema, row, dialect),
        }
    }

    fn writer(&self, schema: &Schema) -> io::Result<Box<dyn ColumnarWriter>> {
        Ok(match self {
            Self::Orc(codec, acid) => Box::new(OrcWriter::new(schema, *codec, *acid)?),
            Self::Parquet(codec, dialect) => Box::new(ParquetWriter::new(schema, *codec, dialect)?),
        })
    }
}

pub(crate) struct ColumnarFile {
    schema: Schema,
    format: ColumnarFormat,
    share: Share,
    state: State,
    gauge: Gauge,
}

/// What a file's writer took when it was last measured, and what has been added since.
#[derive(Default)]
struct Gauge {
    memory: usize,
    size: u64,
    /// The [size](Row::size) of the rows that it had by then.
    measured_bytes: u64,
    /// The size of the rows since.
    added_bytes: usize,
    /// The share of their size that the measured rows had lost by being encoded.
    saving: f64,
}

impl Gauge {
    /// Adds `row` to `writer`, and ends its row group if that is full.
    #[inline]
    fn push(
        &mut self,
        writer: &mut dyn ColumnarWriter,
        row: &Row,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        writer.push(row);
        self.added_bytes += row.size();
        if self.added_bytes >= MEASURE_BYTES {
            if writer.buffered_bytes() >= ROW_GROUP_BYTES {
                writer.end_row_group(out)?;
            }
            self.measure(writer);
        }
        Ok(())
    }

    fn measure(&mut self, writer: &dyn ColumnarWriter) {
        let (size, measured_bytes) = (writer.size(), self.measured_bytes + self.added_bytes as u64);
        *self = Self {
            memory: writer.buffered_bytes() + writer.retained_bytes(),
            size,
            measured_bytes,
            added_bytes: 0,
            saving: match measured_bytes {
                0 => 0.0,
                bytes => 1.0 - size as f64 / bytes as f64,
            },
        };
    }

    /// The rows since are taken to compress as those before did.
    #[inline]
    fn size(&self) -> u64 {
        self.size + (self.added_bytes as f64 * (1.0 - self.saving)) as u64
    }
}

enum State {
    Empty,
    Direct(Box<dyn ColumnarWriter>),
    Queued {
        /// The writer from when the file was direct. Its buffers come first in the queue.
        suspended: Option<Box<dyn ColumnarWriter>>,
        queue: SpillQueue,
    },
}

impl ColumnarFile {
    pub fn new(schema: &Schema, format: ColumnarFormat, spill: &Spill) -> Self {
        Self {
            schema: schema.clone(),
            format,
            share: spill.share(),
            state: State::Empty,
            gauge: Gauge::default(),
        }
    }

    #[inline]
    pub fn check(&self, row: &Row) -> Result<(), Unfit> {
        self.format.check(&self.schema, row)
    }

    /// About how long the file would be if it ended now.
    #[inline]
    pub fn size(&self) -> u64 {
        self.gauge.size()
    }

    /// Adds a row that has passed [`check`](Self::check).
    #[inline]
    pub fn append(&mut self, row: &Row, out: &mut dyn Write) -> io::Result<()> {
        match &mut self.state {
            State::Direct(writer) => self.gauge.push(writer.as_mut(), row, out),
            State::Queued { queue, .. } => {
                packed::put_row(queue.tail(), row);
                self.gauge.added_bytes += row.size();
                Ok(())
            }
            State::Empty => self.append_first(row, out),
        }
    }

    #[cold]
    fn append_first(&mut self, row: &Row, out: &mut dyn Write) -> io::Result<()> {
        let columns = self.schema.columns().iter();
        let columns: usize = columns.map(|column| column.kind.column_count()).sum();
        self.state = if self.share.reserve_columns(columns) {
            let writer = self.format.writer(&self.schema)?;
            self.gauge.measure(writer.as_ref());
            State::Direct(writer)
        } else {
            State::Queued {
                suspended: None,
                queue: self.share.queue(),
            }
        };
        self.append(row, out)
    }
}

impl FileEncoder for ColumnarFile {
    fn memory(&self) -> usize {
        match &self.state {
            State::Empty => 0,
            State::Direct(_) => self.gauge.memory + self.gauge.added_bytes,
            State::Queued { queue, .. } => self.gauge.memory + queue.memory(),
        }
    }

    fn release(&mut self, out: &mut dyn Write) -> io::Result<Release> {
        if let State::Direct(writer) = &mut self.state {
            let buffered = writer.buffered_bytes();
            if writer.retained_bytes() >= LARGE_FOOTER_BYTES.max(buffered) {
                return Ok(Release::MustFinish);
            }
            if buffered >= ROW_GROUP_BYTES / 2 || self.share.open_files() <= FEW_FILES {
                writer.end_row_group(out)?;
                self.gauge.measure(writer.as_ref());
                return Ok(Release::Freed);
            }
        }
        self.state = match std::mem::replace(&mut self.state, State::Empty) {
            State::Direct(mut writer) => {
                let mut queue = self.share.queue();
                self.gauge.measure(writer.as_ref());
                suspend(writer.as_mut(), queue.tail());
                self.gauge.memory = writer.retained_bytes();
                let suspended = Some(writer);
                State::Queued { suspended, queue }
            }
            other => other,
        };
        Ok(match &mut self.state {
            State::Queued { queue, .. } => queue.spill(),
            _ => Release::Freed,
        })
    }

    fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        self.finish_with_summary(out).map(drop)
    }
}

impl ColumnarFile {
    pub fn finish_with_summary(self, out: &mut dyn Write) -> io::Result<Summary> {
        let (suspended, queue) = match self.state {
            State::Empty => return self.format.writer(&self.schema)?.finish(out),
            State::Direct(writer) => return writer.finish(out),
            State::Queued { suspended, queue } => (suspended, queue),
        };
        let mut queued = queue.reader();
        let mut writer = match suspended {
            Some(writer) => resume(writer, &mut queued)?,
            None => self.format.writer(&self.schema)?,
        };
        let (mut frame, mut row) = (Vec::new(), Row::default());
        let mut gauge = Gauge::default();
        while !queued.fill_buf()?.is_empty() {
            packed::read_frame(&mut queued, &mut frame)?;
            packed::unpack_row(&frame, &mut row)?;
            gauge.push(writer.as_mut(), &row, out)?;
        }
        writer.finish(out)
    }
}

/// Moves the buffers of the open row group to `out`.
fn suspend(writer: &mut dyn ColumnarWriter, out: &mut Vec<u8>) {
    writer.visit_buffers(&mut |buffer| packed::put_frame(out, &std::mem::take(buffer)));
}

/// Undoes [`suspend`].
fn resume(
    mut writer: Box<dyn ColumnarWriter>,
    from: &mut impl BufRead,
) -> io::Result<Box<dyn ColumnarWriter>> {
    let mut result = Ok(());
    writer.visit_buffers(&mut |buffer| {
        if result.is_ok() {
            result = packed::read_frame(from, buffer);
        }
    });
    result.map(|()| writer)
}

//! From events to files, in any of a file sink's formats.

use std::io::{self, Write};

use flumewasm_containers::{Container, ContainerWriter, TextSerializer, Writable};
use flumewasm_event::{Destination, Event, Taken};
use flumewasm_parquet::Dialect;
use flumewasm_rows::settings::Rows;
use flumewasm_rows::{Codec, Losses, Parser, Row, Schema, SetupError, TimeZone, Unfit};

use crate::columnar::{ColumnarFile, ColumnarFormat};
use crate::{Compression, FileEncoder, Format, LineBreaks, Release, Spill, row_destination};

/// The settings that say how events are written.
#[derive(Clone, Copy, Debug)]
pub struct Encoding<'a> {
    pub format: Format,
    pub compression: Compression,
    pub append_newline: bool,
    pub line_breaks: LineBreaks,
    /// Needed for the columnar formats.
    pub rows: Option<&'a Rows>,
    /// The columns that get them in ORC.
    pub bloom_filters: &'a [String],
    /// The sink's zone.
    pub zone: &'a TimeZone,
}

/// Writes all the files of one sink. For each event, call [`skips`](Self::skips), then
/// [`admit`](Self::admit), then [`append`](Self::append).
pub struct EventEncoder(Encoder);

enum Encoder {
    Container(Container),
    Columnar(Box<RowEncoder>),
}

struct RowEncoder {
    schema: Schema,
    format: ColumnarFormat,
    parser: Parser,
    /// The row of the event last admitted.
    row: Row,
}

/// An open file of an [`EventEncoder`].
pub struct EventFile(File);

enum File {
    Container(ContainerWriter),
    Columnar(ColumnarFile),
}

impl EventEncoder {
    pub fn new(encoding: &Encoding<'_>) -> Result<Self, SetupError> {
        let compression = encoding.compression;
        let text = |headers| TextSerializer {
            headers,
            newline: encoding.append_newline,
            line_breaks: encoding.line_breaks,
        };
        let container = match encoding.format {
            Format::Text => Some(Container::text(text(false), compression)),
            Format::HeaderAndText => Some(Container::text(text(true), compression)),
            Format::AvroEvent => Container::avro(compression),
            Format::SequenceFile => Container::sequence_file(Writable::Bytes, compression),
            Format::SequenceFileText => Container::sequence_file(Writable::Text, compression),
            Format::Orc | Format::Parquet => {
                let rows = RowEncoder::new(encoding)?;
                return Ok(Self(Encoder::Columnar(Box::new(rows))));
            }
        };
        let container = container.ok_or_else(|| unsupported(compression))?;
        Ok(Self(Encoder::Container(container)))
    }

    /// How much memory all open files may hold. Row groups need more than blocks do.
    pub fn budget(&self) -> usize {
        match self.0 {
            Encoder::Container(_) => 16 << 20,
            Encoder::Columnar(_) => 64 << 20,
        }
    }

    /// About the most memory that an event takes in its file, besides the size of its body.
    #[inline]
    pub fn overhead(&self) -> usize {
        match &self.0 {
            Encoder::Container(_) => 64,
            Encoder::Columnar(rows) => 16 * rows.schema.columns().len(),
        }
    }

    /// Says which events come next, so that their rows can be made on several cores.
    pub fn expect(&mut self, taken: &Taken) {
        if let Encoder::Columnar(rows) = &mut self.0 {
            rows.parser.expect(taken);
        }
    }

    /// Whether an event is written as nothing, and so must not begin a file.
    #[inline]
    pub fn skips(&mut self, event: Event<'_>) -> bool {
        match &mut self.0 {
            Encoder::Container(container) => container.skips(event),
            Encoder::Columnar(rows) => rows.parser.skips_event(event),
        }
    }

    /// Reads an event, or says why it can never be written.
    #[inline]
    pub fn admit(&mut self, event: Event<'_>) -> Result<(), Unfit> {
        match &mut self.0 {
            Encoder::Container(container) => container.admit(event).map_err(Unfit::new),
            Encoder::Columnar(rows) => {
                rows.parser.parse_event(event, &mut rows.row)?;
                rows.format.check(&rows.schema, &rows.row)
            }
        }
    }

    pub fn begin(&self, spill: &Spill) -> EventFile {
        EventFile(match &self.0 {
            Encoder::Container(container) => File::Container(container.begin()),
            Encoder::Columnar(rows) => {
                File::Columnar(ColumnarFile::new(&rows.schema, rows.format.clone(), spill))
            }
        })
    }

    /// Adds `event`, which the last call of [`admit`](Self::admit) must have accepted, to a file
    /// that this encoder began. A block or a row group that is full goes to `out`.
    #[inline]
    pub fn append(
        &self,
        file: &mut EventFile,
        event: Event<'_>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match (&self.0, &mut file.0) {
            (Encoder::Container(container), File::Container(file)) => {
                container.append(file, event, out)
            }
            (Encoder::Columnar(rows), File::Columnar(file)) => file.append(&rows.row, out),
            _ => unreachable!("the file was begun by another encoder"),
        }
    }

    /// Says that the event last admitted would go to `place`, and as which row.
    pub fn destination(&mut self, place: String) -> Destination {
        match &mut self.0 {
            Encoder::Container(_) => place.into(),
            Encoder::Columnar(rows) => {
                rows.parser.forget_keys();
                row_destination(place, &rows.schema, &rows.row, rows.parser.take_losses())
            }
        }
    }

    /// What was left out of rows since the last call.
    pub fn take_losses(&mut self) -> Losses {
        match &mut self.0 {
            Encoder::Container(_) => Losses::default(),
            Encoder::Columnar(rows) => rows.parser.take_losses(),
        }
    }
}

impl RowEncoder {
    fn new(encoding: &Encoding<'_>) -> Result<Self, SetupError> {
        let unusable =
            |key, error| SetupError::new(format_args!("`{key}` cannot be used: {error}"));
        let Some(rows) = encoding.rows else {
            return Err(SetupError::new("`rows` is missing"));
        };
        let schema = Schema::parse(rows.columns.as_deref().unwrap_or(""))
            .map_err(|error| unusable("rows.columns", error))?;
        let schema = (schema.with_bloom_filters(encoding.bloom_filters.iter().map(String::as_str)))
            .map_err(|error| unusable("bloom-filters", error))?;
        let codec = match encoding.compression {
            Compression::None => Codec::None,
            Compression::Gzip | Compression::Deflate => Codec::Zlib,
            Compression::Snappy => Codec::Snappy,
            Compression::Zstd => Codec::Zstd,
            other => return Err(unsupported(other)),
        };
        Ok(Self {
            parser: Parser::new(rows, &schema, encoding.zone)
                .map_err(|error| unusable("rows", error))?,
            format: match encoding.format {
                Format::Orc => ColumnarFormat::Orc(codec, None),
                _ => ColumnarFormat::Parquet(codec, Dialect::Hive(encoding.zone.clone())),
            },
            schema,
            row: Row::default(),
        })
    }
}

fn unsupported(compression: Compression) -> SetupError {
    SetupError::new(format_args!("this format cannot use {compression:?}"))
}

impl EventFile {
    /// About how long an ORC or Parquet file would be if it ended now.
    #[inline]
    pub fn size(&self) -> Option<u64> {
        match &self.0 {
            File::Container(_) => None,
            File::Columnar(file) => Some(file.size()),
        }
    }
}

impl FileEncoder for EventFile {
    fn memory(&self) -> usize {
        match &self.0 {
            File::Container(file) => file.memory(),
            File::Columnar(file) => file.memory(),
        }
    }

    fn release(&mut self, out: &mut dyn Write) -> io::Result<Release> {
        match &mut self.0 {
            File::Container(file) => file.release(out).map(|()| Release::Freed),
            File::Columnar(file) => file.release(out),
        }
    }

    fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        match self.0 {
            File::Container(file) => file.finish(out),
            File::Columnar(file) => file.finish(out),
        }
    }
}

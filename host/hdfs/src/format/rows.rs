//! ORC and Parquet.

use std::io;

use anyhow::{Context, bail};
use flumewasm_config::model::hdfs::{self, HdfsSink};
use flumewasm_event::{Event, Host};
use flumewasm_table::{Compression, Format, Parser, Row, Schema, TableWriter, WriteError};

pub(crate) struct RowEncoder {
    schema: Schema,
    format: Format,
    parser: Parser,
    row: Row,
}

impl RowEncoder {
    pub(super) fn new(settings: &HdfsSink) -> anyhow::Result<Self> {
        let rows = settings.rows.as_ref().context("`rows` is missing")?;
        let schema = Schema::parse(rows.columns.as_deref().unwrap_or(""));
        let schema = schema.context("`rows.columns` cannot be used")?;
        let compression = match settings.compression {
            hdfs::Compression::None => Compression::None,
            hdfs::Compression::Gzip | hdfs::Compression::Deflate => Compression::Zlib,
            hdfs::Compression::Snappy => Compression::Snappy,
            hdfs::Compression::Zstd => Compression::Zstd,
            other => bail!("this format cannot use {other:?}"),
        };
        Ok(Self {
            parser: Parser::new(rows, &schema).context("`rows` cannot be used")?,
            format: match settings.format {
                hdfs::Format::Orc => Format::Orc(compression),
                _ => Format::Parquet(compression),
            },
            schema,
            row: Row::default(),
        })
    }

    pub(super) fn writer(&self) -> io::Result<TableWriter<Vec<u8>>> {
        TableWriter::new(Vec::new(), &self.schema, &self.format)
    }

    pub(super) fn admit(&mut self, event: Event<'_>) -> Result<(), String> {
        let parsed = self.parser.parse(event.body(), &mut self.row);
        let checked = parsed.and_then(|()| self.format.check(&self.schema, &self.row));
        checked.map_err(|unfit| unfit.to_string())
    }

    pub(super) fn append(&self, table: &mut TableWriter<Vec<u8>>) -> io::Result<()> {
        table.write(&self.row).map_err(|error| match error {
            WriteError::Io(error) => error,
            WriteError::Unfit(unfit) => io::Error::other(unfit),
        })
    }

    pub(super) fn count_losses(&mut self, host: &dyn Host) {
        let losses = self.parser.take_losses();
        for (counter, amount) in [
            ("unknown_keys", losses.unknown_keys),
            ("extra_fields", losses.extra_fields),
            ("nulled_values", losses.nulled_values),
        ] {
            if amount > 0 {
                host.count(counter, amount);
            }
        }
        for key in losses.new_keys {
            tracing::warn!(
                sink = host.name(),
                ?key,
                "a JSON key has no column and is left out"
            );
        }
    }
}

//! Writes each event's row to the Parquet file of its table and partition.

use std::sync::Arc;

use flumewasm_encoding::{FileEncoder, Release, Spill, TableWriter, WriteError};
use flumewasm_event::{
    Classify, Destination, Error, Event, Result, Scope, SinkContext, Taken, one_line,
};
use flumewasm_iceberg_catalog::Catalog;
use flumewasm_landing::tables::{Chooser, LetterCase, Obstacle, TableRows, Tables};
use flumewasm_landing::{Admission, Encoder};
use flumewasm_settings::Checked;
use flumewasm_template::Clock;

use crate::creation::differences;
use crate::place::failed;
use crate::preview::preview;
use crate::settings::IcebergSink;
use crate::staged::{RoutedPartition, StagedFiles};
use crate::tables::IcebergTables;

/// The time of an event that has none. It is in the future, and so moves no watermark.
const NO_TIME: i64 = i64::MAX;

pub struct RowEncoder {
    rows: TableRows<IcebergTables>,
    /// Set if the sink publishes completeness. It reads the time of a row that has none of its own.
    clock: Option<Clock>,
    /// Whether a preview may ask the catalog.
    is_probed: bool,
}

impl RowEncoder {
    pub fn new(settings: &Arc<IcebergSink>, catalog: &Arc<dyn Catalog>) -> Checked<Self> {
        let (clock, only) = (settings.time.clock()?, settings.only_table());
        let case = match settings.catalog.metastore {
            Some(_) => LetterCase::Lowered,
            None => LetterCase::Kept,
        };
        let (name, only) = (settings.template()?, only.map(|name| name.to_string()));
        let chooser = Chooser::new(&name, only, case, &clock, settings.needs_timestamp());
        Ok(Self {
            rows: TableRows::new(chooser, IcebergTables::new(settings, catalog)),
            clock: settings.completion.is_some().then_some(clock),
            is_probed: false,
        })
    }
}

impl Encoder for RowEncoder {
    type Partition = RoutedPartition;
    type Output = StagedFiles;
    type Buffer = TableWriter;

    fn probe(&mut self) -> Result<()> {
        self.rows.tables.source.catalog.probe()?;
        self.is_probed = true;
        self.rows.probe()?;
        for table in self.rows.tables.live.values() {
            let data = &table.definition.target.data.at;
            data.storage.check_writable(&data.path).map_err(failed)?;
            let rows = &self.rows.tables.source.settings.rows;
            let differences = differences(rows, &table.definition.target.layout.schema);
            if !differences.is_empty() {
                tracing::warn!(
                    "table {} differs from `rows.columns`, and the sink follows the table: {}",
                    table.handle.name,
                    one_line(&differences.join("; "))
                );
            }
        }
        Ok(())
    }

    fn open(&mut self, context: &Arc<dyn SinkContext>) -> Result<()> {
        let IcebergTables {
            settings, catalog, ..
        } = &self.rows.tables.source;
        let settings = settings.clone();
        self.rows.tables = Tables::new(IcebergTables::new(&settings, catalog));
        let must_suit = (&settings.table, &settings.rows, settings.time_column());
        self.rows.check_only_table(&must_suit, &**context)
    }

    fn preview(&mut self, event: Event<'_>, now_ms: i64) -> Result<Option<Destination>> {
        preview(&mut self.rows, self.is_probed, event, now_ms)
    }

    fn begin_batch(&mut self, taken: &Taken) {
        self.rows.begin_batch(taken);
    }

    #[inline]
    fn admit(&mut self, event: Event<'_>, now_ms: i64) -> Result<Admission> {
        let admission = self.rows.admit(event, now_ms)?;
        let (Admission::Write { .. }, Some(clock)) = (admission, &self.clock) else {
            return Ok(admission);
        };
        let time_ms = match self.rows.table().map(|table| &table.definition.maker) {
            Ok(maker) if maker.has_time_column() => maker.time_ms(&self.rows.row),
            Ok(_) => clock.read(event).ok(),
            Err(_) => None,
        };
        let time_ms = time_ms.unwrap_or(NO_TIME);
        Ok(Admission::Write { time_ms })
    }

    fn table(&self) -> &str {
        &self.rows.chooser.table
    }

    #[inline]
    fn key(&mut self, _event: Event<'_>, _time_ms: i64) -> &str {
        match self.rows.table() {
            Ok(table) => &table.definition.maker.key,
            Err(_) => &self.rows.chooser.table,
        }
    }

    fn partition(&mut self, _event: Event<'_>, _time_ms: i64) -> Result<RoutedPartition> {
        let table = self.rows.table().map_err(Obstacle::waiting)?;
        let target = table.definition.target.clone();
        let values = target.layout.partitioning.values(&self.rows.row);
        Ok(RoutedPartition {
            handle: table.handle.clone(),
            values: values.permanent(Scope::Event)?,
            target,
        })
    }

    fn begin(&mut self, files: &StagedFiles, spill: &Spill) -> TableWriter {
        let layout = &files.claim.target.layout;
        TableWriter::new(&layout.schema, &layout.format, spill)
    }

    #[inline]
    fn append(
        &mut self,
        writer: &mut TableWriter,
        event: Event<'_>,
        files: &mut StagedFiles,
    ) -> Result<usize> {
        match writer.write(&self.rows.row, files) {
            Ok(()) => {}
            Err(WriteError::Unfit(why)) => return Err(Error::permanent(Scope::Event, why)),
            Err(WriteError::Io(error)) => return Err(files.explain(failed(error))),
        }
        let (memory, omits_values) = self.rows.count_row(event);
        files.omits_values |= omits_values;
        files.expected_length = writer.size();
        Ok(memory)
    }

    fn end_batch(&mut self, context: &dyn SinkContext) {
        self.rows.end_batch(context);
    }

    fn memory(writer: &TableWriter) -> usize {
        writer.memory()
    }

    fn release(&mut self, writer: &mut TableWriter, files: &mut StagedFiles) -> Result<Release> {
        (writer.release(files)).map_err(|error| files.explain(failed(error)))
    }

    fn finish(&mut self, writer: TableWriter, files: &mut StagedFiles) -> Result<()> {
        let summary = writer.finish_with_summary(files);
        let summary = summary.map_err(|error| files.explain(failed(error)))?;
        files.describe(&summary);
        Ok(())
    }
}

//! Makes rows of events, each for its own table.

use std::sync::Arc;

use flumewasm_encoding::{Release, Spill};
use flumewasm_event::{Destination, Error, Event, Result, Scope, SinkContext, Taken};
use flumewasm_landing::tables::{Obstacle, TableRows, TableSource, Tables};
use flumewasm_landing::{Admission, Encoder};
use flumewasm_settings::Checked;

use crate::buckets::BucketFiles;
use crate::client::TableClient;
use crate::preview::preview;
use crate::router::{Router, chooser};
use crate::settings::HiveSink;
use crate::staged::{RoutedPartition, StagedRows};
use crate::tables::HiveTables;
use crate::transactions::lock_owner;

pub struct RowEncoder {
    router: Router,
    rows: TableRows<HiveTables>,
    /// Whether a preview may ask the metastore.
    is_probed: bool,
}

impl RowEncoder {
    pub fn new(settings: &HiveSink, client: &dyn TableClient) -> Checked<Self> {
        let source = HiveTables {
            settings: settings.clone(),
            client: client.another(None),
        };
        Ok(Self {
            rows: TableRows::new(chooser(settings)?, source),
            router: Router::new(settings)?,
            is_probed: false,
        })
    }
}

impl Encoder for RowEncoder {
    type Partition = RoutedPartition;
    type Output = StagedRows;
    type Buffer = BucketFiles;

    fn probe(&mut self) -> Result<()> {
        self.rows.tables.source.client.check_keytab()?;
        self.is_probed = true;
        self.rows.probe()
    }

    fn open(&mut self, context: &Arc<dyn SinkContext>) -> Result<()> {
        let source = &self.rows.tables.source;
        source.client.check_keytab()?;
        let (name, settings) = (self.rows.chooser.table.clone(), source.settings.clone());
        self.rows.tables = Tables::new(HiveTables {
            client: source.client.another(lock_owner(&settings, &**context)),
            settings: settings.clone(),
        });
        let must_suit = (name, &settings.partition, &settings.rows);
        self.rows.check_only_table(&must_suit, &**context)
    }

    fn preview(&mut self, event: Event<'_>, now_ms: i64) -> Result<Option<Destination>> {
        let tables = self.is_probed.then_some(&mut self.rows.tables);
        let chooser = &mut self.rows.chooser;
        preview(chooser, &mut self.router, tables, event, now_ms)
    }

    fn begin_batch(&mut self, taken: &Taken) {
        self.rows.begin_batch(taken);
    }

    #[inline]
    fn admit(&mut self, event: Event<'_>, now_ms: i64) -> Result<Admission> {
        self.rows.admit(event, now_ms)
    }

    fn table(&self) -> &str {
        &self.rows.chooser.table
    }

    fn table_location(&mut self, table: &str) -> Option<String> {
        let source = &mut self.rows.tables.source;
        let name = source.legal_name(table).ok()?;
        Some(source.client.table(&name).ok()??.descriptor.location)
    }

    #[inline]
    fn key(&mut self, event: Event<'_>, time_ms: i64) -> &str {
        let table = &self.rows.chooser.table;
        match self.rows.table() {
            Ok(_) => self.router.key(table, event, time_ms),
            Err(_) => table,
        }
    }

    fn partition(&mut self, event: Event<'_>, time_ms: i64) -> Result<RoutedPartition> {
        let table = self.rows.table().map_err(Obstacle::waiting)?;
        Ok(RoutedPartition {
            handle: table.handle.clone(),
            table: table.definition.table.clone(),
            name: (table.definition).partition(&self.router.values(event, time_ms))?,
            end_ms: self.router.end_ms(time_ms),
        })
    }

    fn begin(&mut self, _rows: &StagedRows, spill: &Spill) -> BucketFiles {
        BucketFiles::new(spill)
    }

    #[inline]
    fn append(
        &mut self,
        buckets: &mut BucketFiles,
        event: Event<'_>,
        rows: &mut StagedRows,
    ) -> Result<usize> {
        buckets.append(&self.rows.row, rows)?;
        let (memory, omits_values) = self.rows.count_row(event);
        buckets.omits_values |= omits_values;
        Ok(memory)
    }

    fn end_batch(&mut self, context: &dyn SinkContext) {
        self.rows.end_batch(context);
    }

    fn memory(buckets: &BucketFiles) -> usize {
        buckets.memory()
    }

    fn descriptors(buckets: &BucketFiles) -> usize {
        buckets.count()
    }

    fn release(&mut self, buckets: &mut BucketFiles, rows: &mut StagedRows) -> Result<Release> {
        buckets.release().map_err(|error| rows.failed(error))
    }

    fn finish(&mut self, buckets: BucketFiles, rows: &mut StagedRows) -> Result<()> {
        let (partition, name) = (&rows.partition, rows.partition.handle.name.to_string());
        if let Some(obstacle) = self.rows.tables.refusal(&name) {
            return Err(obstacle.waiting());
        }
        // The values that were left out may have a column by now.
        if buckets.omits_values {
            let latest = self
                .rows
                .tables
                .source
                .client
                .table(&partition.handle.name)?;
            if latest.is_none_or(|it| it.descriptor.columns != partition.table.descriptor.columns) {
                partition.handle.mark_outdated();
                let why =
                    "the table's columns have changed, so the uncommitted rows are written again";
                return Err(partition.explain(Error::retryable(Scope::Partition, why)));
            }
        }
        buckets.close().map_err(|error| rows.failed(error))
    }
}

//! Makes rows of events, each for its own table.

use std::mem::take;

use flumewasm_encoding::report_losses;
use flumewasm_event::{Event, Result, SinkContext, Taken};
use flumewasm_rows::{Losses, Row};

use super::{Cause, Chooser, Definition, Found, LiveTable, Obstacle, TableSource, Tables};
use crate::Admission;

/// About the memory that a value takes in a file's buffer, besides its text.
const BYTES_PER_VALUE: usize = 16;

/// The part of an [`Encoder`](crate::Encoder) that all sinks of tables share.
pub struct TableRows<S: TableSource> {
    pub chooser: Chooser,
    pub tables: Tables<S>,
    /// Of the event last admitted: its row, its table, and what the row leaves out.
    pub row: Row,
    found: Found,
    row_losses: Losses,
    /// What has been counted in this batch, and belongs to no table.
    blank_lines: u64,
    columns_added: u64,
}

impl<S: TableSource> TableRows<S> {
    pub fn new(chooser: Chooser, source: S) -> Self {
        Self {
            chooser,
            tables: Tables::new(source),
            row: Row::default(),
            found: Ok(0),
            row_losses: Losses::default(),
            blank_lines: 0,
            columns_added: 0,
        }
    }

    /// Checks the table, if the settings name one.
    pub fn probe(&mut self) -> Result<()> {
        if !self.chooser.has_one_table() {
            return Ok(());
        }
        match self.tables.find(&self.chooser.table)? {
            Err(obstacle) if !self.tables.would_create(&obstacle) => Err(obstacle.of_settings()),
            _ => Ok(()),
        }
    }

    /// Rows are made on several cores only for a sink's one table. Each of many has too few.
    pub fn begin_batch(&mut self, taken: &Taken) {
        self.tables.begin_batch(&taken.batch);
        if self.chooser.has_one_table()
            && let Some(table) = self.tables.live.get_mut(self.chooser.table.as_str())
        {
            table.definition.parser().expect(taken);
        }
    }

    #[inline]
    pub fn admit(&mut self, event: Event<'_>, now_ms: i64) -> Result<Admission> {
        self.tables.is_redefined = false;
        let admission = self.examine(event, now_ms);
        if self.tables.is_redefined {
            return Ok(Admission::Redefined);
        }
        admission
    }

    /// Makes the event's row. If its table has changed meanwhile, the result counts for nothing.
    #[inline]
    fn examine(&mut self, event: Event<'_>, now_ms: i64) -> Result<Admission> {
        // A line that is skipped needs no time.
        let time = self.chooser.time(event, now_ms);
        if !(self.chooser).choose_table(event, *time.as_ref().unwrap_or(&now_ms))? {
            self.blank_lines += 1;
            return Ok(Admission::Skip);
        }
        let write = time.map(|time_ms| Admission::Write { time_ms });
        self.found = self.tables.find(&self.chooser.table)?;
        let index = match &self.found {
            _ if self.tables.is_redefined => return write,
            Ok(index) => *index,
            Err(obstacle) if self.tables.would_create(obstacle) => {
                return self.create(event, write?);
            }
            Err(_) => return write,
        };
        let table = &mut self.tables.live[index];
        if table.definition.parser().skips_event(event) {
            table.losses += table.definition.parser().take_losses();
            return Ok(Admission::Skip);
        }
        let write = write?;
        let filled = table.definition.fill(&mut self.row, event);
        if filled.as_ref().is_ok_and(|it| it.new_keys.is_empty()) {
            self.row_losses = filled?;
            return Ok(write);
        }
        self.settle(index, filled).map(|()| write)
    }

    #[cold]
    fn create(&mut self, event: Event<'_>, write: Admission) -> Result<Admission> {
        let Some(found) = self.tables.create(&self.chooser.table, event)? else {
            self.blank_lines += 1;
            return Ok(Admission::Skip);
        };
        self.found = found;
        Ok(write)
    }

    /// Deals with an event that has more than its table holds, or that is unfit.
    #[cold]
    fn settle(&mut self, index: usize, filled: Result<Losses>) -> Result<()> {
        let parser = self.tables.live[index].definition.parser();
        let new_columns = parser.new_columns().to_vec();
        if !new_columns.is_empty() {
            match self.tables.add_columns(index, &new_columns)? {
                Ok(count) => self.columns_added += count as u64,
                Err(obstacle) => self.found = Err(obstacle),
            }
            return Ok(());
        }
        self.found = self.tables.confirm(index, &self.chooser.table)?;
        if !self.tables.is_redefined {
            self.row_losses = filled?;
            (self.tables.live[index].losses.new_keys).append(&mut self.row_losses.new_keys);
        }
        Ok(())
    }

    /// The table of the event last admitted, or why that event waits.
    #[inline]
    pub fn table(&self) -> Result<&LiveTable<S>, &Obstacle> {
        self.found.as_ref().map(|&index| &self.tables.live[index])
    }

    /// Counts the row as written. Returns about how much memory it takes, and whether it leaves out
    /// values for which its table may gain a column.
    #[inline]
    pub fn count_row(&mut self, event: Event<'_>) -> (usize, bool) {
        let losses = take(&mut self.row_losses);
        let omits_values = losses.unknown_keys + losses.extra_fields > 0;
        if let Ok(index) = self.found {
            self.tables.live[index].losses += losses;
        }
        let memory = event.body().len() + BYTES_PER_VALUE * self.row.values().len();
        (memory, omits_values)
    }

    pub fn end_batch(&mut self, context: &dyn SinkContext) {
        for (name, table) in &mut self.tables.live {
            report_losses(context, Some(name), take(&mut table.losses));
        }
        for (counter, amount) in [
            ("skipped_lines", take(&mut self.blank_lines)),
            ("columns_added", take(&mut self.columns_added)),
        ] {
            if amount > 0 {
                context.count(counter, amount);
            }
        }
    }
}

impl<S: TableSource> Tables<S> {
    /// Whether the obstacle is only that the table has not been made yet.
    pub fn would_create(&self, obstacle: &Obstacle) -> bool {
        obstacle.cause == Cause::Missing && self.source.creates()
    }
}

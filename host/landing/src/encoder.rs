//! The half of a sink that reads events and writes the bytes of files.

use std::sync::Arc;

use flumewasm_encoding::{Release, Spill};
use flumewasm_event::{Destination, Event, Result, SinkContext, Taken};

/// What [`Encoder::admit`] makes of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It is to be written. The time chooses its partition and moves the watermark.
    Write { time_ms: i64 },
    /// It is written as nothing, like a blank line among rows, and counts as delivered.
    Skip,
    /// The definition of its table has changed. The engine seals that table's files and asks again.
    Redefined,
}

/// Routes events and encodes them. One encoder serves all the open files of a sink.
///
/// For each event the engine calls [`admit`](Self::admit), [`key`](Self::key) and
/// [`append`](Self::append). If no file is open for the key, [`partition`](Self::partition),
/// [`Committer::begin`](crate::Committer::begin) and [`begin`](Self::begin) come before `append`.
/// The crate's documentation says what follows an error.
pub trait Encoder: Send {
    /// What the committer needs to begin a file.
    type Partition;
    /// Where the committer has a file's bytes go.
    type Output;
    /// The part of one open file that is in memory.
    type Buffer: Send;

    /// Checks the settings against the destination, and keeps what [`preview`](Self::preview) needs.
    fn probe(&mut self) -> Result<()> {
        Ok(())
    }

    /// Comes before any batch, and again after each restart of the sink.
    fn open(&mut self, _context: &Arc<dyn SinkContext>) -> Result<()> {
        Ok(())
    }

    /// Says where an event would go, if anywhere. It may touch the network only after `probe`.
    fn preview(&mut self, event: Event<'_>, now_ms: i64) -> Result<Option<Destination>>;

    /// Comes before the events of each batch.
    fn begin_batch(&mut self, _taken: &Taken) {}

    /// Reads an event, before any file is begun for it. An error of a wider scope than the event
    /// fails the sink. So an event that must wait is admitted, under a key that has no file, and
    /// [`partition`](Self::partition) says why. That costs one error for a whole batch.
    fn admit(&mut self, event: Event<'_>, now_ms: i64) -> Result<Admission>;

    /// Names the table of the event last admitted. It is empty in a sink that has no tables.
    fn table(&self) -> &str {
        ""
    }

    /// The URL of the directory of a [table](Self::table) that no event may have named yet. It lets
    /// the sink write the markers that another agent owed there.
    fn table_location(&mut self, _table: &str) -> Option<String> {
        None
    }

    /// Text that events share only if they can share a file. It must be cheap.
    fn key(&mut self, event: Event<'_>, time_ms: i64) -> &str;

    fn partition(&mut self, event: Event<'_>, time_ms: i64) -> Result<Self::Partition>;

    fn begin(&mut self, output: &Self::Output, spill: &Spill) -> Self::Buffer;

    /// Adds the event last admitted, and returns about how much memory that may have taken. After
    /// an error of the event's scope, the file must be as it was.
    fn append(
        &mut self,
        buffer: &mut Self::Buffer,
        event: Event<'_>,
        output: &mut Self::Output,
    ) -> Result<usize>;

    /// Comes after the events of each batch, to count what was left out of them.
    fn end_batch(&mut self, _context: &dyn SinkContext) {}

    fn memory(buffer: &Self::Buffer) -> usize;

    /// About how long the file would be if it ended now. With `None`, its events' bodies count.
    fn size(_buffer: &Self::Buffer) -> Option<u64> {
        None
    }

    /// How many descriptors the file holds. A delta has one for each of its buckets.
    fn descriptors(_buffer: &Self::Buffer) -> usize {
        1
    }

    /// Frees the buffer's memory, since all buffers together are over their budget.
    fn release(&mut self, buffer: &mut Self::Buffer, output: &mut Self::Output) -> Result<Release>;

    /// Writes the rest of a file that holds at least one event.
    fn finish(&mut self, buffer: Self::Buffer, output: &mut Self::Output) -> Result<()>;
}

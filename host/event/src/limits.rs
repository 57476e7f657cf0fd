//! Sizes that every part of the agent agrees on.

/// The largest event, body and headers together, unless a source's `max-event-size` says otherwise.
pub const DEFAULT_EVENT_BYTES: usize = 16 << 20;

/// The highest value that `max-event-size` may take.
pub const MAX_EVENT_BYTES: usize = 256 << 20;

/// How much of an oversized event its dead letter keeps, when the source cannot hold it whole.
pub const OVERSIZE_SAMPLE_BYTES: usize = 64 << 10;

/// The most headers on one event.
pub const MAX_HEADERS: usize = 1024;

/// A source ends its batch once it holds this much, which keeps a batch within the CPU's cache.
pub const BATCH_BYTES: usize = 1 << 20;

/// No batch may be larger, so that 32-bit offsets always reach its end.
pub const MAX_BATCH_BYTES: usize = 1 << 30;

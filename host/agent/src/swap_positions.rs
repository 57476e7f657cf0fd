//! Logs where in a source's streams its plugins changed, so that an operator can tell which events
//! each version has handled.

use flumewasm_event::{Positions, one_line};

/// How many streams one line names.
const STREAMS_PER_LINE: usize = 100;

/// `positions` are those before the first batch that the `changes` apply to.
pub(crate) fn log(source: &str, changes: &[String], positions: &Positions) {
    // A name in brackets is a source's note to itself.
    let positions = positions.iter().filter(|(name, _)| !name.starts_with('('));
    let streams = positions.map(|(stream, it)| format!("{}@{}", one_line(stream), it.offset));
    let streams = Vec::from_iter(streams);
    for change in changes {
        if streams.is_empty() {
            tracing::info!("source `{source}`: {change}, from its next event");
        }
        for some in streams.chunks(STREAMS_PER_LINE) {
            tracing::info!("source `{source}`: {change}, from {}", some.join(" "));
        }
    }
}

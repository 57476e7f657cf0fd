//! Decides when a remote channel has stored an event. That is once its brokers have it, and not
//! while it waits in memory on its way to them.

use std::time::{Duration, Instant};

use flumewasm_channel::Writer;
use flumewasm_event::{Refusal, Ticket};

use crate::admission::ChannelHandle;
use crate::pipeline::SourcePipeline;
use crate::worker::{Flag, POLL_INTERVAL};

/// How long the brokers still get once the source has been told to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Blocks until every channel of the pipeline has stored the reading.
pub(crate) fn await_stored(
    pipeline: &SourcePipeline,
    writer: &Writer,
    ticket: Ticket,
    stop: &Flag,
) -> Result<(), Refusal> {
    writer.await_stored(ticket)?;
    let remote = pipeline
        .channels
        .iter()
        .filter(|handle| leads_to_brokers(handle));
    let channels: Vec<String> = remote.map(|handle| handle.name.clone()).collect();
    let mut stopped = None;
    while !channels.is_empty() && !writer.await_published(ticket, &channels, POLL_INTERVAL) {
        if stop.is_raised() && stopped.get_or_insert_with(Instant::now).elapsed() > STOP_TIMEOUT {
            return Err(Refusal::Held(format!(
                "the brokers of channel `{}` did not acknowledge its last events before the stop",
                channels.join("` or `")
            )));
        }
    }
    Ok(())
}

/// The [topology](crate::topology) drains the remote channel `k` into the sink `k.producer`.
fn leads_to_brokers(handle: &ChannelHandle) -> bool {
    let wiring = handle.wiring.read();
    let mut sinks = wiring.sinks.iter();
    sinks.any(|sink| sink.name.strip_suffix(".producer") == Some(&handle.name))
}

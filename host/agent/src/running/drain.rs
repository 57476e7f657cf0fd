//! Waits for sinks to empty their channels.

use std::sync::Arc;
use std::time::{Duration, Instant};

use flumewasm_channel::Storage;
use flumewasm_event::EventSet;

use crate::admission::ChannelHandle;
use crate::meter::Meter;
use crate::shared::{AgentContext, Snapshot};
use crate::status::FaultStatus;
use crate::worker::{Flag, POLL_INTERVAL};

/// How long the sinks of a channel that is going away get to empty it.
const DRAIN_MEMORY: Duration = Duration::from_secs(20);
const DRAIN_DISK: Duration = Duration::from_secs(2);

/// Lets the sinks of the channels that are `leaving` empty them. It stops waiting at a time limit,
/// or when the sinks keep failing.
pub(super) fn briefly(snapshot: &Snapshot, agent: &AgentContext, leaving: impl Fn(&str) -> bool) {
    let began = Instant::now();
    for (name, handle) in snapshot.channels.iter().filter(|(name, _)| leaving(name)) {
        let timeout = match snapshot.topology.channels[name].storage {
            Storage::InMemory => DRAIN_MEMORY,
            Storage::OnDisk => DRAIN_DISK,
        };
        empty(handle, || {
            began.elapsed() < timeout && has_working_sink(handle) && agent.refusal.lock().is_none()
        });
    }
}

/// Lets working sinks empty these channels, for up to `timeout`. Returns whether they have.
pub(crate) fn within(channels: &[Arc<ChannelHandle>], timeout: Duration) -> bool {
    let began = Instant::now();
    for handle in channels {
        handle.log.order_publish(&handle.name);
    }
    channels.iter().all(|handle| {
        empty(handle, || {
            began.elapsed() < timeout && has_working_sink(handle) && stuck_sink(handle).is_none()
        });
        handle.log.await_empty(&handle.name, Duration::ZERO)
    })
}

/// Waits until every channel that has a sink is empty or stuck, or `stop` is raised.
pub(super) fn wholly(snapshot: &Snapshot, stop: &Flag) {
    for handle in snapshot.channels.values() {
        let has_sink = !handle.wiring.read().sinks.is_empty();
        if has_sink {
            empty(handle, || !stop.is_raised() && stuck_sink(handle).is_none());
        }
    }
}

/// If a channel has only stuck events left, the name of a sink that gave up on them, and why.
pub(super) fn stuck_sink(handle: &ChannelHandle) -> Option<(String, String)> {
    let (mut events, mut found) = (EventSet::new(), None);
    for sink in &handle.wiring.read().sinks {
        let stuck = &sink.lock().stuck;
        if !stuck.events.is_empty() {
            events |= &stuck.events;
            found = Some((sink.name.clone(), stuck.why.clone()));
        }
    }
    found.filter(|_| handle.log.waits_only_for(&handle.name, &events))
}

/// Whether a source can never end, because stuck events fill one of its channels.
pub(super) fn is_jammed(snapshot: &Snapshot, source: &str) -> bool {
    let is_held = |meter: &Arc<Meter>| {
        meter.name == source && (meter.lock().held.as_ref()).is_some_and(FaultStatus::has_lasted)
    };
    snapshot.channels.values().any(|handle| {
        let feeds_it = handle.wiring.read().sources.iter().any(is_held);
        feeds_it && stuck_sink(handle).is_some()
    })
}

fn has_working_sink(handle: &ChannelHandle) -> bool {
    let wiring = handle.wiring.read();
    let mut sinks = wiring.sinks.iter();
    sinks.any(|sink| {
        !sink
            .lock()
            .fault
            .as_ref()
            .is_some_and(FaultStatus::has_lasted)
    })
}

/// Has a channel's sinks publish all of it, and waits for that while it is `wanted`.
fn empty(handle: &ChannelHandle, wanted: impl Fn() -> bool) {
    handle.log.order_publish(&handle.name);
    while !handle.log.await_empty(&handle.name, POLL_INTERVAL) && wanted() {}
}

//! Keeps sinks from publishing events of a file channel that their source's group has not accepted.
//!
//! Until the group has their offsets, it may give them to another agent. So:
//!
//! - A sink records no intent for them. That wait is normally one commit long.
//! - Those that an earlier run left are not even written, since not every sink has intents.
//! - Those that another agent turns out to read are [withdrawn](crate::withdrawal). A sink that
//!   holds one is restarted.
//!
//! Both waits are bounded, so that a channel drains while Kafka is down. The source later counts
//! what that may have doubled.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flumewasm_event::{Event, EventSet, Reading, Refusal, Taken};
use parking_lot::MutexGuard;

use crate::admission::ChannelHandle;
use crate::meter::Meter;
use crate::withdrawal::Withdrawal;

/// How long an earlier run's events wait: a session for the group to move on, and a claim.
const INHERITED_WAIT: Duration = Duration::from_secs(120);

/// An intent waits for so many pauses. They are counted and not timed, so that an agent which was
/// frozen still waits for its group afterwards.
const PAUSES: u32 = 1000;
const PAUSE: Duration = Duration::from_millis(10);

/// Past this, the readings of a stream wait together.
const MAX_READINGS: usize = 64;

/// What a source's group has yet to accept. For most sources it is always empty.
#[derive(Default)]
pub(crate) struct Acceptance {
    /// Whether the source's readings wait for a group at all.
    pub is_awaited: bool,
    /// By stream, each reading's first event number and the offset after it.
    readings: BTreeMap<String, VecDeque<(u64, u64)>>,
    /// No event of the reading that is being appended has a lower number.
    appending: Option<u64>,
    /// By stream, the offsets that an earlier run left unaccepted.
    inherited: BTreeMap<String, Range<u64>>,
    inherited_until: Option<Instant>,
    /// Whether intents have stopped waiting, until the group next accepts something.
    pub has_lapsed: bool,
    /// The streams of which nothing submitted is in doubt any longer, until their floors say so.
    concluded: BTreeSet<String>,
    /// By channel, since a source's channels share their event numbers.
    withdrawn: BTreeMap<String, EventSet>,
}

impl Acceptance {
    /// Begins again for a source that is starting. With `None`, it waits for no group.
    pub fn restart(&mut self, inherited: Option<BTreeMap<String, Range<u64>>>) {
        *self = Self {
            is_awaited: inherited.is_some(),
            inherited: inherited.unwrap_or_default(),
            inherited_until: Some(Instant::now() + INHERITED_WAIT),
            withdrawn: std::mem::take(&mut self.withdrawn),
            ..Self::default()
        };
    }

    /// Comes before a reading is appended, since a sink may take its events at once.
    fn begin_append(&mut self, next_number: u64) {
        self.appending = Some(next_number);
    }

    /// `appended` is the reading, unless it was refused.
    pub fn end_append(&mut self, appended: Option<&Reading>) {
        let (Some(first), Some(reading)) = (self.appending.take(), appended) else {
            return;
        };
        let streams = &reading.batch.parts().streams;
        for (stream, position) in reading
            .positions
            .iter()
            .filter(|it| streams.contains(&it.0))
        {
            let Some(position) = position else { continue };
            let readings = self.readings.entry(stream.clone()).or_default();
            let joined = (readings.len() >= MAX_READINGS).then(|| readings.pop_back());
            let first = joined.flatten().map_or(first, |(earlier, _)| earlier);
            readings.push_back((first, position.offset));
        }
    }

    /// The highest `offset` stands for all that was submitted, as when a stream is taken up.
    pub fn accept(&mut self, stream: &str, offset: u64) {
        self.has_lapsed = false;
        if offset == u64::MAX {
            self.concluded.insert(stream.into());
        }
        if let Some(readings) = self.readings.get_mut(stream) {
            readings.retain(|&(_, end)| end > offset);
        }
        if self
            .inherited
            .get(stream)
            .is_some_and(|it| it.end <= offset)
        {
            self.inherited.remove(stream);
        }
    }

    pub fn note_withdrawn(&mut self, channel: &str, events: EventSet) {
        *self.withdrawn.entry(channel.into()).or_default() |= events;
    }

    fn holds_back_intent(&self, last_event: u64) -> bool {
        let oldest = self.readings.values().filter_map(VecDeque::front);
        let mut firsts = oldest.map(|&(first, _)| first).chain(self.appending);
        !self.has_lapsed && firsts.any(|first| first <= last_event)
    }

    fn withdrawn_among(&self, channel: &str, events: impl FnOnce() -> EventSet) -> EventSet {
        (self.withdrawn.get(channel)).map_or_else(EventSet::new, |it| events() & it)
    }

    fn has_inherited(&self) -> bool {
        !self.inherited.is_empty() && self.inherited_until > Some(Instant::now())
    }
}

fn is_among(offsets: &BTreeMap<String, Range<u64>>, event: Event<'_>) -> bool {
    (offsets.get(event.stream())).is_some_and(|it| it.contains(&event.origin().offset))
}

/// Comes before each reading of a source that waits for its group.
pub(crate) fn begin_append(withdrawal: Withdrawal<'_>) -> Result<(), Refusal> {
    let next_number = withdrawal.log().next_number();
    let mut state = withdrawal.source.lock();
    if !state.acceptance.concluded.is_empty() {
        let streams = state.acceptance.concluded.clone();
        MutexGuard::unlocked(&mut state, || withdrawal.raise_floors(&streams))?;
        (state.acceptance.concluded).retain(|it| !streams.contains(it));
    }
    state.acceptance.begin_append(next_number);
    Ok(())
}

/// Whether an earlier run's events are still in doubt.
pub(crate) fn has_inherited(handle: &ChannelHandle) -> bool {
    (handle.sources().iter()).any(|it| it.lock().acceptance.has_inherited())
}

/// Whether a batch must go back to its channel, because it has such an event or a withdrawn one.
pub(crate) fn holds_back(handle: &ChannelHandle, taken: &Taken) -> bool {
    handle.sources().iter().any(|source| {
        let it = &source.lock().acceptance;
        it.has_inherited()
            && taken
                .iter()
                .any(|(_, event)| is_among(&it.inherited, event))
            || !it
                .withdrawn_among(&handle.name, || taken.numbers())
                .is_empty()
    })
}

/// Waits until an intent may name the events up to this number.
pub(crate) fn await_accepted(handle: &ChannelHandle, last_event: u64) {
    for source in handle.sources() {
        let mut pauses = 0;
        while source.lock().acceptance.holds_back_intent(last_event) {
            pauses += 1;
            source.lock().acceptance.has_lapsed |= pauses >= PAUSES;
            std::thread::sleep(PAUSE);
        }
    }
}

pub(crate) fn withdrawn_among(handle: &ChannelHandle, events: &EventSet) -> EventSet {
    let add = |all, source: &Arc<Meter>| {
        all | source
            .lock()
            .acceptance
            .withdrawn_among(&handle.name, || events.clone())
    };
    handle.sources().iter().fold(EventSet::new(), add)
}

#[cfg(test)]
mod tests {
    use flumewasm_event::{Origin, Position};

    use super::*;

    fn append(acceptance: &mut Acceptance, first: u64, stream: &str, end: u64) {
        let mut reading = Reading::default();
        let origin = Origin {
            stream: reading.batch.stream(stream),
            offset: end - 1,
        };
        reading.batch.push(origin, b"");
        let position = Position {
            offset: end,
            ..Position::default()
        };
        reading.positions.push((stream.into(), Some(position)));
        acceptance.begin_append(first);
        assert!(acceptance.holds_back_intent(first));
        acceptance.end_append(Some(&reading));
    }

    #[test]
    fn an_intent_waits_for_the_offsets_of_every_stream_before_its_last_event() {
        let mut acceptance = Acceptance::default();
        append(&mut acceptance, 10, "a", 5);
        append(&mut acceptance, 20, "b", 7);
        append(&mut acceptance, 30, "a", 9);
        let first_held = |it: &Acceptance| (0..50).find(|&last| it.holds_back_intent(last));
        assert_eq!(first_held(&acceptance), Some(10));
        for (stream, offset, expected) in [("a", 8, Some(20)), ("b", 7, Some(30)), ("a", 9, None)] {
            acceptance.accept(stream, offset);
            assert_eq!(first_held(&acceptance), expected);
        }
        acceptance.begin_append(40);
        acceptance.end_append(None);
        assert_eq!(first_held(&acceptance), None);
    }

    #[test]
    fn readings_past_the_limit_wait_together_for_the_last_of_them() {
        let mut acceptance = Acceptance::default();
        for number in 1..=1000 {
            append(&mut acceptance, number, "a", number);
        }
        assert_eq!(acceptance.readings["a"].len(), MAX_READINGS);
        acceptance.accept("a", 999);
        assert!(acceptance.holds_back_intent(MAX_READINGS as u64));
        acceptance.accept("a", 1000);
        assert!(!acceptance.holds_back_intent(u64::MAX));
    }
}

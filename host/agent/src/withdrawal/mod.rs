//! Takes events out of a file channel, since another agent of their source's group reads them.
//!
//! A stream and an offset do not tell which events those are. Others may wait with the same: from
//! before a topic was created again or its offsets were set back, from another source with a topic
//! of that name, or from a replay. So the log keeps a *floor* for each stream:
//!
//! - Only events numbered from the floor on are withdrawn, and none of a stream without a floor.
//! - Whenever a source takes a stream up, the floor is raised to the next event's number. That is
//!   in the log before the event is.
//! - Where other events may come in between, the floor is out of reach until then.
//!
//! The source counts what is not withdrawn as possibly doubled.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use flumewasm_channel::{Evictor, Log, Record, Storage, Writer};
use flumewasm_event::{Batch, Event, EventSet, Position, Refusal};

use crate::admission::ChannelHandle;
use crate::meter::Meter;

/// The name under which a log keeps the floors, as positions. No source can have it.
const FLOORS: &str = "withdrawal floors";

/// The identity of those positions.
const VERSION: &str = "1";

const OUT_OF_REACH: u64 = u64::MAX;

/// A source, and the channels that share its log.
#[derive(Clone, Copy)]
pub(crate) struct Withdrawal<'a> {
    pub source: &'a Meter,
    pub channels: &'a [Arc<ChannelHandle>],
}

impl Withdrawal<'_> {
    pub fn log(&self) -> &Arc<Log> {
        &self.channels[0].log
    }

    /// Spares all that the channels have of these streams so far.
    pub fn raise_floors(&self, streams: &BTreeSet<String>) -> Result<(), Refusal> {
        let (shared, next) = (self.shared_streams(), self.log().next_number());
        let floor = |stream| {
            if shared.contains(stream) {
                (stream, OUT_OF_REACH)
            } else {
                (stream, next)
            }
        };
        store_floors(self.log(), streams.iter().map(floor))
    }

    /// Takes out the events at these offsets. Returns at how many offsets of each stream there were
    /// any.
    pub fn withdraw(
        &self,
        offsets: &BTreeMap<String, Range<u64>>,
    ) -> anyhow::Result<BTreeMap<String, u64>> {
        let (mut floors, shared) = (self.log().positions(FLOORS), self.shared_streams());
        floors.retain(|stream, floor| {
            offsets.contains_key(stream) && !shared.contains(stream) && floor.identity == VERSION
        });
        let Some(lowest) = floors.values().map(|it| it.offset).min() else {
            return Ok(BTreeMap::new());
        };

        let mut found = BTreeMap::<&str, EventSet>::new();
        for handle in self.channels {
            let (evictor, mut origins) = (Evictor::new(&handle.log, &handle.name), Vec::new());
            let is_at_an_offset = |event: Event<'_>| {
                let offset = event.origin().offset;
                let floor = floors.get_key_value(event.stream());
                let floor = floor.filter(|(stream, _)| offsets[*stream].contains(&offset));
                origins.extend(floor.map(|(stream, floor)| (stream, floor.offset, offset)));
                floor.is_some()
            };
            let mut waiting = evictor.waiting();
            waiting.remove_range(..lowest);
            let matched = evictor.filter(waiting, is_at_an_offset)?;
            let mut chosen = Vec::from_iter(matched.iter().zip(origins));
            chosen.retain(|(number, (_, floor, _))| number >= floor);

            let discarded = evictor.discard(&chosen.iter().map(|it| it.0).collect())?;
            for (number, (stream, _, offset)) in chosen {
                if discarded.contains(number) {
                    found.entry(stream).or_default().insert(offset);
                }
            }
            let acceptance = &mut self.source.lock().acceptance;
            acceptance.note_withdrawn(&handle.name, discarded);
        }
        let counted = found.into_iter().map(|(it, at)| (it.to_owned(), at.len()));
        Ok(counted.collect())
    }

    /// The streams in which another source of these channels has a position. Events do not say
    /// which source they came from.
    fn shared_streams(&self) -> BTreeSet<String> {
        let sources = self.channels.iter().flat_map(|it| it.sources());
        let others = sources.filter(|it| it.name != self.source.name);
        let streams = others.flat_map(|it| self.log().positions(&it.name).into_keys());
        streams.collect()
    }
}

/// Has `append` queue events again, and keeps them from being taken for records that are yet to be
/// accepted. `accepted` is the offset that each stream's group is known to have.
pub(crate) fn spare_replayed<T>(
    log: &Arc<Log>,
    events: &Batch,
    accepted: &BTreeMap<String, u64>,
    append: impl FnOnce() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let at_stake = BTreeSet::from_iter(events.iter().filter_map(|event| {
        let (stream, offset) = accepted.get_key_value(event.stream())?;
        (event.origin().offset >= *offset).then_some(stream)
    }));
    let spare = || store_floors(log, at_stake.iter().map(|it| (*it, OUT_OF_REACH)));
    spare()?;
    let appended = append()?;
    // The source may have taken a stream up anew meanwhile.
    spare()?;
    Ok(appended)
}

fn store_floors<'a>(
    log: &Arc<Log>,
    floors: impl Iterator<Item = (&'a String, u64)>,
) -> Result<(), Refusal> {
    let positions = Vec::from_iter(floors.map(|(stream, offset)| {
        let identity = VERSION.into();
        (stream.clone(), Some(Position { offset, identity }))
    }));
    if positions.is_empty() {
        return Ok(());
    }
    let record = Record {
        batch: &Batch::new(),
        routes: &[],
        letters: Vec::new(),
        positions: &positions,
        retire: EventSet::new(),
    };
    let writer = Writer::new(log, FLOORS);
    writer.await_stored(writer.append(record, Storage::OnDisk)?)
}

#[cfg(test)]
mod tests;

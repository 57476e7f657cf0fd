//! Parses the coming events of a batch on several cores, where parsing is slow enough to repay that.
//!
//! - Each thread has a parser of its own, and keeps only rows that depend on no earlier event.
//!   An event that is unfit, or names a new key, is parsed again in its turn. So no row, dead letter
//!   or count depends on whether a batch was shared.
//! - The rows that wait take about [`WINDOW_BYTES`], beside the last that each thread has made.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use flumewasm_event::{Event, Taken};

use super::{Given, Losses, Parser};
use crate::Row;

/// The memory of the rows that are made at a time.
const WINDOW_BYTES: usize = 2 << 20;

/// A larger body is parsed in its turn, and a larger row is not kept, so that no thread and no slot
/// holds on to the memory of a rare large event.
const LARGE_BYTES: usize = WINDOW_BYTES / 8;

/// A window that takes less would not repay starting the threads, and waiting for a busy core to
/// run them. Nor do such bodies come much faster than one thread parses them.
const WORTH_SHARING: Duration = Duration::from_millis(3);

/// With several parts each, a thread whose core is busy simply takes fewer.
const PARTS_PER_THREAD: usize = 8;

/// One body in so many is timed.
const SAMPLE_PERIOD: u32 = 61;

/// Beyond four threads, a sink is limited by adding the rows to their files.
static THREADS: LazyLock<usize> = LazyLock::new(|| {
    let cores: usize = thread::available_parallelism().map_or(1, NonZero::get);
    cores.min(4)
});

/// How long a parser takes for its bodies.
#[derive(Default)]
pub(super) struct Pace {
    bodies: u32,
    /// The latest samples, in seconds for each byte.
    samples: [f64; 8],
}

impl Pace {
    /// The time, if the next body is to be timed.
    #[inline]
    pub fn begin(&mut self) -> Option<Instant> {
        self.bodies = self.bodies.wrapping_add(1);
        self.bodies.is_multiple_of(SAMPLE_PERIOD).then(Instant::now)
    }

    #[cold]
    pub fn note(&mut self, began: Instant, bytes: usize) {
        self.samples.rotate_right(1);
        self.samples[0] = began.elapsed().as_secs_f64() / bytes.max(1) as f64;
    }

    /// The median, since a sample includes any time that its thread did not run.
    fn seconds_per_byte(&self) -> f64 {
        let mut samples = self.samples;
        *(samples.select_nth_unstable_by(self.samples.len() / 2, f64::total_cmp)).1
    }
}

/// A batch that is being shared.
pub(super) struct Ahead {
    helpers: Vec<Parser>,
    /// `None` between such batches.
    taken: Option<Taken>,
    /// The places in `taken` of the next event and of the window's first.
    next: usize,
    first: usize,
    /// How many of `slots` the window has.
    length: usize,
    slots: Vec<Slot>,
    /// A window with fewer bytes of bodies is not worth sharing.
    least_bytes: usize,
}

/// What one event was parsed into.
#[derive(Default)]
struct Slot {
    /// `None` if the event must be parsed in its turn.
    losses: Option<Losses>,
    row: Row,
    given: Vec<bool>,
}

impl Slot {
    fn memory(&self) -> usize {
        size_of::<Self>() + self.row.memory() + self.given.capacity()
    }

    fn fill(&mut self, helper: &mut Parser, event: Event<'_>) {
        if event.body().len() > LARGE_BYTES {
            return;
        }
        let parsed = helper.parse_event(event, &mut self.row);
        let losses: Losses = helper.take_losses();
        for key in &losses.new_keys {
            helper.state.unknown.named_keys.remove(key);
        }
        if parsed.is_ok() && losses.new_keys.is_empty() {
            let given = helper.state.given.iter();
            self.given.clear();
            self.given.extend(given.map(|it| !matches!(it, Given::No)));
            self.losses = Some(losses);
        }
    }
}

impl Parser {
    /// Says which events [`parse_event`](Self::parse_event) will be given next, though not all of
    /// them need be. It may then use other cores.
    pub fn expect(&mut self, taken: &Taken) {
        let least_bytes = (WORTH_SHARING.as_secs_f64() / self.pace.seconds_per_byte()) as usize;
        self.share(taken, *THREADS, least_bytes);
    }

    fn share(&mut self, taken: &Taken, threads: usize, least_bytes: usize) {
        if threads == 1 || taken.batch.size() < least_bytes {
            self.ahead = None;
            return;
        }
        let mut ahead: Box<Ahead> = self.ahead.take().unwrap_or_else(|| {
            Box::new(Ahead {
                helpers: (0..threads).filter_map(|_| self.helper()).collect(),
                taken: None,
                next: 0,
                first: 0,
                length: 0,
                slots: Vec::new(),
                least_bytes,
            })
        });
        (ahead.next, ahead.first, ahead.length) = (0, 0, 0);
        (ahead.taken, ahead.least_bytes) = (Some(taken.clone()), least_bytes);
        self.ahead = Some(ahead);
    }

    fn helper(&self) -> Option<Self> {
        let (rows, zone) = &*self.settings;
        let mut helper = Self::new(rows, &self.schema, zone).ok()?;
        let unknown = &self.state.unknown;
        let partition_columns = unknown.partition_columns.iter().map(String::as_str);
        helper.limit_new_columns(unknown.max_columns, partition_columns);
        helper.pace.samples = self.pace.samples;
        Some(helper)
    }

    /// Does what parsing `event` would, if another parser has found out what that is.
    pub(super) fn take_ahead(&mut self, event: Event<'_>, row: &mut Row) -> Option<()> {
        let (ahead, state) = (self.ahead.as_deref_mut()?, &mut self.state);
        let place: usize = ahead.find(event)?;
        if place >= ahead.first + ahead.length {
            // The rows to come are taken to be like the last, in buffers that have room to spare.
            let slot_bytes: usize = size_of::<Slot>() + row.memory_in_use() * 3 / 2;
            if !ahead.open_window(place, slot_bytes) {
                ahead.taken = None;
                return None;
            }
            for helper in &mut ahead.helpers {
                (helper.state.unknown.named_keys).clone_from(&state.unknown.named_keys);
            }
            ahead.fill_window()?;
            self.pace.samples = ahead.helpers.first()?.pace.samples;
        }
        if ahead.next == ahead.taken.as_ref()?.indexes.len() {
            ahead.taken = None;
        }
        let slot: &mut Slot = &mut ahead.slots[place - ahead.first];
        state.losses += slot.losses.take()?;
        state.unknown.begin_body();
        state.given.clear();
        let given = |&is_given: &bool| if is_given { Given::Yes } else { Given::No };
        state.given.extend(slot.given.iter().map(given));
        std::mem::swap(row, &mut slot.row);
        if slot.row.memory() > LARGE_BYTES {
            slot.row = Row::default();
        }
        Some(())
    }
}

impl Ahead {
    /// The place of `event` among those that are still to come. It is known by where its body lies,
    /// which no other shares unless it is empty.
    fn find(&mut self, event: Event<'_>) -> Option<usize> {
        let (taken, body): (&Taken, &[u8]) = (self.taken.as_ref()?, event.body());
        let bodies = taken.indexes[self.next..].iter();
        let mut bodies = bodies.map(|&index| taken.batch.event(index as usize).body());
        let passed: usize = bodies.position(|it| it.as_ptr_range().end > body.as_ptr())?;
        let place: usize = self.next + passed;
        let found: &[u8] = taken.batch.event(taken.indexes[place] as usize).body();
        (std::ptr::eq(found, body) && !body.is_empty()).then(|| {
            self.next = place + 1;
            place
        })
    }

    /// Makes empty slots for events from the one at `first` on, if those are worth sharing.
    fn open_window(&mut self, first: usize, slot_bytes: usize) -> bool {
        // Half is left for rows that are larger.
        let room: usize = (WINDOW_BYTES / 2 / slot_bytes).max(self.helpers.len());
        let events = self.taken.iter().flat_map(|it| {
            let indexes = it.indexes[first..].iter().take(room);
            indexes.map(|&index| it.batch.event(index as usize))
        });
        let (length, bytes) = events.fold((0, 0), |sum, it| (sum.0 + 1, sum.1 + it.body().len()));
        if bytes < self.least_bytes {
            return false;
        }
        self.slots.truncate(room);
        if self.slots.iter().map(Slot::memory).sum::<usize>() > WINDOW_BYTES * 3 / 4 {
            self.slots.clear();
        }
        (self.slots).resize_with(self.slots.len().max(length), Slot::default);
        self.slots.iter_mut().for_each(|slot| slot.losses = None);
        (self.first, self.length) = (first, length);
        true
    }

    /// Parses the events of the window, or as many as its memory holds.
    fn fill_window(&mut self) -> Option<()> {
        let (taken, threads): (&Taken, usize) = (self.taken.as_ref()?, self.helpers.len());
        let (own, others) = self.helpers.split_first_mut()?;
        let indexes: &[u32] = &taken.indexes[self.first..][..self.length];
        let memory = AtomicUsize::new(self.slots.iter().map(Slot::memory).sum());
        let size: usize = indexes.len().div_ceil(threads * PARTS_PER_THREAD);
        let parts = Mutex::new(self.slots.chunks_mut(size).zip(indexes.chunks(size)));
        let take_parts = |helper: &mut Parser| {
            let parts = std::iter::from_fn(|| parts.lock().ok()?.next());
            for (slot, &index) in parts.flat_map(|(slots, indexes)| slots.iter_mut().zip(indexes)) {
                let before: usize = slot.memory();
                slot.fill(helper, taken.batch.event(index as usize));
                let grown: usize = slot.memory() - before;
                if grown > 0 && memory.fetch_add(grown, Ordering::Relaxed) + grown > WINDOW_BYTES {
                    return;
                }
            }
        };
        thread::scope(|scope| {
            for helper in others {
                // If a thread cannot be started, the others do its share.
                let thread = thread::Builder::new().name("rows".into());
                let _ = thread.spawn_scoped(scope, || take_parts(helper));
            }
            take_parts(own);
        });
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use flumewasm_event::{Batch, Origin};
    use serde_json::json;

    use super::*;
    use crate::{Schema, TimeZone};

    fn taken(bodies: impl Iterator<Item = String>) -> Taken {
        let mut batch = Batch::new();
        let stream = batch.stream("s");
        for (offset, body) in (0..).zip(bodies) {
            batch.add_header("h", &offset.to_string());
            batch.push(Origin { stream, offset }, body.as_bytes());
        }
        Taken {
            indexes: (0..batch.len() as u32).filter(|it| it % 11 > 0).collect(),
            batch: Arc::new(batch),
            first: 0,
        }
    }

    fn parser(settings: &serde_json::Value, columns: &str) -> Parser {
        let rows = serde_json::from_value(settings.clone()).unwrap();
        Parser::new(&rows, &Schema::parse(columns).unwrap(), &TimeZone::UTC).unwrap()
    }

    #[test]
    fn a_shared_batch_gives_each_event_the_row_refusal_and_losses_that_it_gets_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        for settings in [
            json!({"from": "json", "map": {"h": "header:h"}}),
            json!({"from": "json", "unfit": "null", "unknown-keys": "add"}),
            json!({"from": "delimited", "field-count": "ignore", "unfit": "null"}),
        ] {
            let mut parsers = [(); 2].map(|()| parser(&settings, "id int, s string, h int"));
            let mut rows = [Row::default(), Row::default()];
            for _ in 0..3 {
                let taken = taken((0..700).map(|id| match random.u8(..12) {
                    0 => String::new(),
                    1 => format!(r#"{{"id":"no number {id}"}}"#),
                    2 | 3 => format!(r#"{{"id":{id},"key{}":1}}"#, random.u8(..150)),
                    4 => format!("{id},a,1,extra"),
                    _ => format!(r#"{{"id":{id},"s":"text {id}"}}"#),
                }));
                parsers[1].share(&taken, 3, 0);
                // A sink passes over some events, and asks again for others.
                for (_, event) in taken.iter() {
                    for _ in 0..[1, 1, 1, 1, 0, 2][random.usize(..6)] {
                        let [alone, shared] = [0, 1].map(|at| {
                            let (parser, row) = (&mut parsers[at], &mut rows[at]);
                            let parsed = parser.parse_event(event, row);
                            let given = parsed.map(|()| [0, 1, 2].map(|it| parser.was_given(it)));
                            let new_columns = parser.new_columns().to_vec();
                            (given, format!("{row:?}"), parser.take_losses(), new_columns)
                        });
                        assert_eq!(alone, shared);
                    }
                }
            }
            let [alone, shared] = parsers.map(|parser| parser.pace.bodies);
            assert!(
                shared < alone * 2 / 3,
                "it parsed {shared} of {alone} itself"
            );
        }
    }

    #[test]
    fn no_helper_and_no_slot_keeps_the_memory_of_a_large_event() {
        let (mut parser, mut row) = (parser(&json!({"from": "json"}), "s string"), Row::default());
        let length = |at: usize| if at == 5 { WINDOW_BYTES } else { 1 };
        let taken = taken((0..10).map(|at| format!(r#"{{"s":"\n{}"}}"#, "x".repeat(length(at)))));
        parser.share(&taken, 2, 0);
        for (_, event) in taken.iter() {
            parser.parse_event(event, &mut row).unwrap();
        }
        let Ahead { helpers, slots, .. } = *parser.ahead.unwrap();
        let scratch = helpers.iter().map(|it| it.state.unescaped.capacity());
        assert!(scratch.chain(slots.iter().map(Slot::memory)).sum::<usize>() < LARGE_BYTES);
    }

    #[test]
    fn rows_that_are_far_larger_than_their_bodies_do_not_overfill_the_window() {
        let fields = Vec::from_iter((0..100).map(|it| format!("f{it}:int"))).join(",");
        let columns: String = format!("a array<struct<{fields}>>");
        let (mut parser, mut row) = (parser(&json!({"from": "json"}), &columns), Row::default());
        let body = |at: usize| format!(r#"{{"a":[{}{{}}]}}"#, "{},".repeat(at / 300 * 20));
        let taken = taken((0..500).map(body));
        parser.share(&taken, 2, 0);
        for (_, event) in taken.iter() {
            parser.parse_event(event, &mut row).unwrap();
            let slots: &[Slot] = &parser.ahead.as_ref().unwrap().slots;
            assert!(slots.iter().map(Slot::memory).sum::<usize>() < WINDOW_BYTES * 9 / 8);
        }
    }
}

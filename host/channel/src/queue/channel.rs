//! The queue of one channel.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use flumewasm_event::{Batch, EventSet};

use super::charges::{Charge, Charges};
use super::memory::Memory;
use super::offers::Offers;
use crate::numbers::{lowest, numbers_of, set_of, span_of};

/// Why an event no longer waits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Delivered = 0,
    DeadLettered = 1,
    Lost = 2,
}

/// A channel's figures. Totals count from the opening of the log, and
/// `carried_over + queued = delivered + dead_lettered + lost + read_again + waiting`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Stats {
    pub carried_over: u64,
    pub queued: u64,
    pub delivered: u64,
    pub dead_lettered: u64,
    pub lost: u64,
    /// Given up by a direct channel, for a source to read again.
    #[serde(default)]
    pub read_again: u64,
    /// Not yet published.
    pub waiting: u64,
    /// The part of `waiting` that no sink holds.
    pub untaken: u64,
    pub bytes: u64,
    /// About when the oldest waiting event arrived.
    pub oldest_ms: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Queue {
    /// The waiting events that lie in segments.
    on_disk: EventSet,
    pub charges: Charges,
    pub memory: Memory,
    pub offers: Offers,
    /// Sinks must publish what they hold below this number.
    pub publish_below: u64,
    totals: Stats,
}

impl Queue {
    pub fn on_disk(&self) -> &EventSet {
        &self.on_disk
    }

    pub fn waiting(&self) -> EventSet {
        &self.on_disk | self.memory.waiting()
    }

    pub fn waiting_among(&self, events: &EventSet) -> EventSet {
        (events & &self.on_disk) | (events & self.memory.waiting())
    }

    /// The number of the oldest waiting event.
    pub fn oldest(&self) -> Option<u64> {
        self.oldest_except(&EventSet::new())
    }

    pub fn oldest_except(&self, except: &EventSet) -> Option<u64> {
        lowest([&self.on_disk, self.memory.waiting()], except)
    }

    /// The disk and memory that its own waiting events take.
    pub fn bytes(&self) -> u64 {
        self.charges.total() + self.memory.bytes()
    }

    /// All figures but `oldest_ms`, which needs the segments.
    pub fn stats(&self) -> Stats {
        Stats {
            waiting: self.on_disk.len() + self.memory.waiting().len(),
            untaken: self.offers.count(),
            bytes: self.bytes(),
            ..self.totals.clone()
        }
    }

    pub fn push_on_disk(&mut self, events: &EventSet) {
        self.on_disk |= events;
        self.offers.offer(events);
        self.totals.queued += events.len();
    }

    pub fn push_in_memory(&mut self, first: u64, batch: Arc<Batch>) {
        self.offers.offer(&set_of(numbers_of(first, &batch)));
        self.totals.queued += batch.len() as u64;
        self.memory.push(first, batch);
    }

    /// Charges `bytes` for all that waits within `numbers`, if anything does.
    pub fn charge_for(&mut self, sequence: u64, numbers: Range<u64>, bytes: u64) {
        let events = self.on_disk.range_cardinality(numbers.clone());
        if events > 0 {
            let charge = Charge {
                numbers,
                events,
                bytes,
            };
            self.charges.add(sequence, charge);
        }
    }

    /// Adds a charge that was measured earlier, less what has been released since.
    pub fn charge_late(&mut self, sequence: u64, charge: Charge) {
        let numbers = charge.numbers.clone();
        self.charges.add(sequence, charge);
        self.charges.recount(&numbers, &self.on_disk);
    }

    /// Ends the wait of events that are not on offer. Any that do not wait are passed over: an
    /// intent may name events that were evicted, or that went with the memory of an earlier run.
    pub fn release(&mut self, events: &EventSet, fate: Fate) {
        let on_disk = self.on_disk.intersection_len(events);
        if on_disk > 0 {
            self.on_disk -= events;
            // A set does not change its form by itself, and many short runs are large and slow.
            self.on_disk.optimize();
            self.charges.recount(&span_of(events), &self.on_disk);
        }
        let total = match fate {
            Fate::Delivered => &mut self.totals.delivered,
            Fate::DeadLettered => &mut self.totals.dead_lettered,
            Fate::Lost => &mut self.totals.lost,
        };
        *total += on_disk + self.memory.release(events);
    }

    /// Offers held events again, now or at a later time.
    pub fn give_back(&mut self, events: &EventSet, when: Option<Instant>) {
        let events = self.waiting_among(events);
        match when {
            Some(when) if !events.is_empty() => self.offers.defer(events, when),
            _ => self.offers.offer(&events),
        }
    }

    /// Drops events from memory that have been queued again on disk, under new numbers.
    pub fn forget_spilled(&mut self, events: &EventSet) {
        self.offers.withdraw(events);
        self.totals.queued -= self.memory.release(events);
    }

    /// Drops all that is in memory, as a crash would.
    pub fn abandon_memory(&mut self) {
        let events = self.memory.waiting().clone();
        self.offers.withdraw(&events);
        self.release(&events, Fate::Lost);
    }

    /// Begins a run, in which no sink holds any event but the `reserved` ones.
    pub(super) fn restart(&mut self, reserved: &EventSet) {
        self.offers = Offers::default();
        self.offers.offer(&(&self.on_disk - reserved));
        self.totals = Stats {
            carried_over: self.on_disk.len(),
            ..Stats::default()
        };
    }
}

//! A log and the channels that share it.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use flumewasm_event::{Backoff, EventSet, Positions, Refusal, Throttle};
use parking_lot::{Mutex, RwLock};

use crate::change::Change;
use crate::disk::{Disk, UNFINISHED};
use crate::frames::{Damage, Dir, SegmentId, Tuning};
use crate::journal::{Journal, Shared};
use crate::queue::Stats;
use crate::recover::{Recovered, recover};
use crate::store::StoredLetter;
use crate::{compaction, spill};

/// Each opening starts numbering at the next multiple of this. That skips any numbers that a
/// damaged tail or a memory channel used without recording them.
const NUMBERS_PER_RUN: u64 = 1 << 32;

/// How long new waste is left alone, unless the log grows by a segment first. A sink that publishes
/// its files one after another is about to free those segments whole.
const COMPACTION_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most events that no sink has taken.
    pub capacity: Option<u64>,
    /// The most disk and memory that the channel's own unpublished events may take.
    pub max_bytes: u64,
    /// Zero for a memory channel.
    pub min_free_bytes: u64,
}

/// Why a channel admits no batch now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Full {
    Capacity,
    Size,
    Disk { free: u64 },
}

/// One log and its channels. The caller must ensure that only one process opens its directory.
pub struct Log {
    pub(crate) journal: Journal,
    /// Held for a step of compaction. It comes before every other lock.
    compacting: Mutex<()>,
    /// Sinks share it while they resolve intents. An eviction has it alone, so that it knows which
    /// events still wait and which intents name them.
    pub(crate) resolving: RwLock<()>,
}

impl Log {
    /// Opens or creates the log in `path`, and says what damage it met.
    pub fn open(
        disk: Arc<dyn Disk>,
        path: &Path,
        tuning: Tuning,
    ) -> anyhow::Result<(Arc<Self>, Vec<Damage>)> {
        let cannot = |what: &str| format!("cannot {what} {}", path.display());
        disk.create_dir(path).with_context(|| cannot("create"))?;
        let path = path.to_owned();
        let dir = Dir { disk, path };
        let Recovered {
            mut state,
            damage,
            names,
            replayed,
        } = recover(&dir)?;
        // After `kill -9`, what was just read may be in the kernel's cache only.
        for scan in replayed {
            let synced = scan.file.sync();
            synced.with_context(|| cannot("sync the log in"))?;
        }
        let (unfinished, names): (Vec<_>, Vec<_>) = names
            .into_iter()
            .partition(|name| name.ends_with(UNFINISHED));
        // These go first, since the new segment may need their room.
        for name in unfinished {
            dir.discard(&name);
        }
        let marked = dir.mark_version(&names);
        marked.with_context(|| cannot("write to the log in"))?;

        if !state.segments.is_empty() {
            state.next.event = (state.next.event / NUMBERS_PER_RUN + 1) * NUMBERS_PER_RUN;
        }
        let listed = names.iter().filter_map(|name| SegmentId::parse(name));
        let newest = listed.chain(state.newest_segment().map(|it| it.id)).max();
        let journal = Journal::new(dir, tuning, state, newest.map_or(0, |id| id.sequence));
        journal.sync()?;
        for name in names {
            if journal.shared.lock().state.is_leftover(&name) {
                journal.dir.discard(&name);
            }
        }
        let log = Self {
            journal,
            compacting: Mutex::default(),
            resolving: RwLock::default(),
        };
        Ok((Arc::new(log), damage))
    }

    pub fn path(&self) -> &Path {
        &self.journal.dir.path
    }

    /// Makes all that was appended durable and lets it take effect.
    pub fn sync(&self) -> anyhow::Result<()> {
        self.journal.sync()
    }

    /// Syncs whatever is appended, until the log is closed. Give it a thread.
    pub fn keep_synced(&self) {
        self.journal.keep_synced();
    }

    /// Copies long-waiting events forward, or merges files of letters, if that is due. Returns
    /// whether it was; more may be due then.
    pub fn compact(&self) -> anyhow::Result<bool> {
        let _compacting = self.compacting.lock();
        compaction::compact(&self.journal)
    }

    /// Compacts whenever that is due, until the log is closed. Give it a thread.
    pub fn keep_compacted(&self) {
        let (shared, wasteful) = (&self.journal.shared, &self.journal.wasteful);
        let (mut backoff, mut throttle) = (Backoff::default(), Throttle::default());
        loop {
            if !self.await_waste() {
                return;
            }
            match self.compact() {
                Ok(true) => backoff.reset(),
                // What is due may not fit on the disk yet.
                Ok(false) => {
                    wasteful.wait_for(&mut shared.lock(), Duration::from_secs(1));
                }
                Err(error) => {
                    if throttle.admits() {
                        tracing::warn!("{error:#}; trying again");
                    }
                    let is_open = |shared: &mut Shared| !shared.is_closed;
                    wasteful.wait_while_for(&mut shared.lock(), is_open, backoff.pause());
                }
            }
        }
    }

    /// Waits until compaction is due. Returns `false` if the log is closed first.
    fn await_waste(&self) -> bool {
        let (wasteful, tuning) = (&self.journal.wasteful, &self.journal.tuning);
        let is_idle = |it: &mut Shared| !it.is_closed && !it.needs_compaction(tuning);
        let newest = |it: &Shared| it.state.newest_segment().map(|segment| segment.id);
        let mut shared = self.journal.shared.lock();
        while is_idle(&mut shared) {
            wasteful.wait_while(&mut shared, is_idle);
            let seen = newest(&shared);
            let can_wait =
                |it: &mut Shared| !it.is_closed && !it.is_short_of_disk && newest(it) == seen;
            wasteful.wait_while_for(&mut shared, can_wait, COMPACTION_DELAY);
        }
        !shared.is_closed
    }

    /// Syncs, frees what can be freed, and refuses further records.
    pub fn close(&self) -> anyhow::Result<()> {
        self.journal.refuse_records();
        let _compacting = self.compacting.lock();
        // The log ends with a snapshot alone, so later damage cannot be mistaken for a torn tail.
        self.journal.roll_after(|| Ok(()))
    }

    /// Waits until a channel admits a batch. A channel that is short of bytes orders its sinks to
    /// publish what they hold.
    pub fn await_room(
        &self,
        channel: &str,
        limits: &Limits,
        deadline: Instant,
    ) -> Result<(), Full> {
        let journal = &self.journal;
        loop {
            let free = match limits.min_free_bytes {
                0 => u64::MAX,
                _ => journal.dir.disk.free_space(self.path()).unwrap_or(u64::MAX),
            };
            let mut shared = journal.shared.lock();
            let full = if free < limits.min_free_bytes {
                journal.report_short_disk(&mut shared);
                Full::Disk { free }
            } else if let Some(full) = limit_reached(&mut shared, channel, limits) {
                full
            } else {
                return Ok(());
            };
            if full != Full::Capacity {
                journal.order_publish(&mut shared, channel);
            }
            if (journal.changed.wait_until(&mut shared, deadline)).timed_out() {
                return Err(full);
            }
        }
    }

    /// Orders a channel's sinks to publish all that is queued now.
    pub fn order_publish(&self, channel: &str) {
        let journal = &self.journal;
        journal.order_publish(&mut journal.shared.lock(), channel);
    }

    /// Waits until a channel has nothing left to publish, and returns whether that came to be.
    pub fn await_empty(&self, channel: &str, timeout: Duration) -> bool {
        let waits = |shared: &mut Shared| {
            shared.queue(channel).oldest().is_some() || shared.tickets.incoming(channel).count() > 0
        };
        let Journal {
            shared, changed, ..
        } = &self.journal;
        let waited = changed.wait_while_for(&mut shared.lock(), waits, timeout);
        !waited.timed_out()
    }

    /// Whether a channel has events left to publish, and all of them are among `events`.
    pub fn waits_only_for(&self, channel: &str, events: &EventSet) -> bool {
        let mut shared = self.journal.shared.lock();
        let is_synced = shared.tickets.incoming(channel).count() == 0;
        let queue = shared.queue(channel);
        is_synced && queue.oldest().is_some() && queue.oldest_except(events).is_none()
    }

    /// The number that the next event to be appended will get.
    pub fn next_number(&self) -> u64 {
        self.journal.shared.lock().state.next.event
    }

    /// Makes every sink that waits for events ask for its permit again.
    pub fn wake(&self) {
        let _shared = self.journal.shared.lock();
        self.journal.changed.notify_all();
    }

    pub fn stats(&self, channel: &str) -> Stats {
        let shared = self.journal.shared.lock();
        let Some(queue) = shared.state.queues.get(channel) else {
            return Stats::default();
        };
        let arrival_of = |event| {
            if let Some((_, batch)) = queue.memory.batch_of(event) {
                return Some(batch.arrived_ms());
            }
            let mut segments = shared.state.segments.values();
            let segment = segments.find(|it| it.events.contains(&event))?;
            let index = shared.indexes.get(segment.id);
            let frame = index.and_then(|index| index.at_or_after(event));
            Some(frame.map_or(segment.oldest_ms, |frame| frame.at_ms))
        };
        Stats {
            oldest_ms: queue.oldest().and_then(arrival_of),
            ..queue.stats()
        }
    }

    /// Whether events wait in a channel, or one of its intents is unresolved. An eviction can leave
    /// an intent with no waiting event.
    pub fn has_unfinished_work(&self, channel: &str) -> bool {
        let queues = &self.journal.shared.lock().state.queues;
        queues.get(channel).is_some_and(|it| it.oldest().is_some())
            || queues.intents_of(channel).next().is_some()
    }

    /// Stores the events that a channel keeps in memory and that no source will read again, and
    /// returns how many there were. The channel's sources and sinks must have stopped.
    pub fn spill_memory(&self, channel: &str) -> Result<u64, Refusal> {
        let _no_eviction = self.resolving.read();
        spill::spill(&self.journal, channel)
    }

    /// How many of a channel's events are only in memory, with no source to read them again.
    pub fn unrepeatable_in_memory(&self, channel: &str) -> u64 {
        let batches = spill::unrepeatable(&self.journal.shared.lock(), channel);
        batches.iter().map(|(_, _, events)| events.len()).sum()
    }

    /// Drops what a channel keeps in memory, as a crash would: its sources, which must be stopped,
    /// resume from before it.
    pub fn abandon_memory(&self, channel: &str) {
        let _settling = self.journal.settling.lock();
        let shared = &mut *self.journal.shared.lock();
        for unsettled in shared.unsettled.values_mut() {
            unsettled.rewind_for(channel, &shared.state.queues);
        }
        shared.queue(channel).abandon_memory();
    }

    /// A source's positions, as far as they are synced.
    pub fn positions(&self, source: &str) -> Positions {
        self.journal.shared.lock().state.positions.of(source)
    }

    /// Makes these a source's only positions.
    pub fn replace_positions(&self, source: &str, positions: Positions) -> anyhow::Result<()> {
        let forgotten = self.positions(source).into_keys().map(|key| (key, None));
        let set = positions.into_iter().map(|(key, it)| (key, Some(it)));
        let changes = Change::positions(source, forgotten.chain(set)).collect();
        Ok(self.journal.commit(|_| changes)?)
    }

    /// How many dead letters there are, and about how many bytes. It is cheap to ask.
    pub fn letter_totals(&self) -> (u64, u64) {
        self.journal.shared.lock().state.letters.totals()
    }

    pub fn letter_numbers(&self) -> EventSet {
        self.journal.shared.lock().state.letters.numbers()
    }

    /// The letters of evicted events that an unresolved intent may yet publish. Replaying one could
    /// double it. If the intent does publish them, they are removed as it resolves.
    pub fn letters_in_doubt(&self) -> EventSet {
        self.journal.shared.lock().state.letters_in_doubt()
    }

    /// Hands the present dead letters to `visit` in groups, oldest first. No lock is held
    /// meanwhile, so `visit` may wait for room that compaction frees.
    pub fn visit_letters(
        &self,
        visit: &mut dyn FnMut(Vec<StoredLetter>) -> anyhow::Result<()>,
    ) -> anyhow::Result<Vec<Damage>> {
        let list = || self.journal.shared.lock().state.letters.list();
        list().visit(&self.journal.dir, || Ok(list()), visit)
    }

    /// Removes dead letters for good.
    pub fn purge_letters(&self, numbers: EventSet) -> anyhow::Result<()> {
        Ok(self.journal.commit(|_| vec![Change::Retire(numbers)])?)
    }
}

/// Which of its own limits a channel is at, counting the events that are not yet synced.
fn limit_reached(shared: &mut Shared, channel: &str, limits: &Limits) -> Option<Full> {
    let incoming = shared.tickets.incoming(channel);
    let (events, bytes) = incoming.fold((0, 0), |sum, it| (sum.0 + it.events, sum.1 + it.bytes));
    let (queue, most_bytes) = (shared.queue(channel), limits.max_bytes.max(1));
    if bytes + queue.bytes() >= most_bytes {
        queue.memory.shrink();
    }
    if bytes + queue.bytes() >= most_bytes {
        return Some(Full::Size);
    }
    let most_events = limits.capacity?.max(1);
    (events + queue.offers.count() >= most_events).then_some(Full::Capacity)
}

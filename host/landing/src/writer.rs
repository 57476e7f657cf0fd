//! Begins, fills and seals files, and acts on each error by its scope.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::time::Instant;

use flumewasm_encoding::{Release, Spill};
use flumewasm_event::{Classify, Error, Event, EventSet, Progress, Result, Scope, Sealed, Taken};

use crate::gathered::Gathered;
use crate::numbers::{EventNumbers, NumberSpill};
use crate::open_files::{OpenFile, OpenFiles};
use crate::{Admission, Committer, Directories, Encoder, Limits, fails_sink};

/// Finished files are sealed in groups of at most this many.
const GROUP: usize = 64;

/// The budget is checked whenever about this much memory has been taken.
const BUDGET_STEP: usize = 512 << 10;

/// Once the runner has intents whose sets of events take this much, further ones wait until it has
/// recorded those. Recording copies each set several times.
const REPORT_BYTES: usize = 512 << 10;

/// The events of one file, and the table that they are for.
pub(crate) struct Held {
    pub(crate) table: Box<str>,
    pub(crate) numbers: EventNumbers,
    pub(crate) due: Instant,
}

/// The files that a sink has begun and not yet reported as sealed.
pub(crate) struct Unsealed<E: Encoder> {
    pub(crate) open: OpenFiles<E>,
    /// Whole, but not durable yet. Empty between calls, unless one failed the sink.
    finished: Vec<(E::Output, Held)>,
    gathered: Gathered<E::Output>,
    /// The intents of durable files, oldest first. If the sink fails they are dropped, and the next
    /// sweep removes their files, as after a crash.
    unreported: VecDeque<(Vec<u8>, EventNumbers)>,
    spill: Spill,
    /// The memory taken since the budget was last checked.
    unchecked_bytes: usize,
}

impl<E: Encoder> Unsealed<E> {
    pub(crate) fn new(spill_directory: PathBuf) -> Self {
        Self {
            open: OpenFiles::new(NumberSpill::new(spill_directory.clone())),
            finished: Vec::new(),
            gathered: Gathered::new(),
            unreported: VecDeque::new(),
            spill: Spill::new(spill_directory),
            unchecked_bytes: 0,
        }
    }

    pub(crate) fn has_unreported(&self) -> bool {
        !self.unreported.is_empty()
    }

    /// Hands the runner the oldest intents, as far as [`REPORT_BYTES`] allows.
    pub(crate) fn report(&mut self, progress: &mut Progress) -> Result<()> {
        if !self.has_unreported() {
            return Ok(());
        }
        let reported = progress.sealed.iter();
        let mut bytes: usize = reported.map(|it| it.events.serialized_size()).sum();
        while bytes < REPORT_BYTES
            && let Some((intent, mut numbers)) = self.unreported.pop_front()
        {
            let events = numbers.take(&mut self.open.number_spill)?;
            bytes += events.serialized_size();
            progress.sealed.push(Sealed { intent, events });
        }
        Ok(())
    }

    pub(crate) fn into_staged(mut self) -> impl Iterator<Item = E::Output> {
        self.finished.extend(self.gathered.take(|_| true));
        let open = self.open.by_key.into_values().map(|file| file.staged);
        open.chain(self.finished.into_iter().map(|(staged, _)| staged))
    }
}

/// One call of the runner's to write or seal. An error from any method fails the sink.
pub(crate) struct Writer<'a, E: Encoder, C> {
    pub(crate) encoder: &'a mut E,
    pub(crate) committer: &'a mut C,
    pub(crate) limits: &'a Limits,
    pub(crate) directories: &'a mut Directories,
    pub(crate) files: &'a mut Unsealed<E>,
    pub(crate) progress: &'a mut Progress,
    /// The keys that have failed during this call, each with its index in `progress.deferred`.
    pub(crate) failed: HashMap<Box<str>, usize>,
}

impl<E, C> Writer<'_, E, C>
where
    C: Committer,
    E: Encoder<Partition = C::Partition, Output = C::Staged>,
{
    /// Writes events, and shows `observe` each that is admitted, with its time.
    pub(crate) fn write(
        &mut self,
        taken: &Taken,
        now_ms: i64,
        mut observe: impl FnMut(Event<'_>, i64),
    ) -> Result<()> {
        self.encoder.begin_batch(taken);
        self.directories.deferred.offer_again(|| taken.numbers());
        let (now, mut has_new_files) = (Instant::now(), false);
        for (number, event) in taken.iter() {
            let Some(time_ms) = self.admit(number, event, now_ms)? else {
                continue;
            };
            observe(event, time_ms);
            let key = self.encoder.key(event, time_ms);
            let mut slot = self.files.open.find(key);
            if slot.is_none() {
                let key = key.into();
                slot = self.begin(key, number, event, time_ms)?;
                has_new_files = true;
            }
            if let Some(slot) = slot {
                self.append(slot, number, event, now)?;
            }
        }
        self.encoder.end_batch(self.directories.context());
        self.directories.adopt_again(self.committer)?;
        if has_new_files {
            self.create_new_files()?;
        }
        self.seal_finished()?;
        if self.files.gathered.is_full() {
            self.seal(|_, _| true)?;
        }
        Ok(())
    }

    /// Returns the event's time, if it is to be written.
    #[inline]
    fn admit(&mut self, number: u64, event: Event<'_>, now_ms: i64) -> Result<Option<i64>> {
        loop {
            match self.encoder.admit(event, now_ms) {
                Ok(Admission::Write { time_ms }) => return Ok(Some(time_ms)),
                Ok(Admission::Redefined) => {
                    let table: Box<str> = self.encoder.table().into();
                    self.seal(|name, _| *name == *table)?;
                }
                Ok(Admission::Skip) => {
                    self.progress.delivered.insert(number);
                    return Ok(None);
                }
                Err(error) => return self.reject(number, error).map(|()| None),
            }
        }
    }

    /// Returns the slot of a new file, unless the event has been rejected or deferred.
    #[cold]
    fn begin(
        &mut self,
        key: Box<str>,
        number: u64,
        event: Event<'_>,
        time_ms: i64,
    ) -> Result<Option<usize>> {
        if let Some(&index) = self.failed.get(&key) {
            self.progress.deferred[index].0.insert(number);
            (self.directories.deferred).add(self.encoder.table(), [number]);
            return Ok(None);
        }
        let partition = self.encoder.partition(event, time_ms);
        let staged = match partition.and_then(|it| self.committer.begin(it, self.directories)) {
            Ok(staged) => staged,
            Err(error) if matches!(error.scope(), Scope::Partition | Scope::Table) => {
                self.failed.insert(key, self.progress.deferred.len());
                let table: Box<str> = self.encoder.table().into();
                self.defer(&table, [number].into(), error);
                return Ok(None);
            }
            Err(error) => return self.reject(number, error).map(|()| None),
        };
        if let Err(error) = self.make_room(1) {
            return Err(self.abort_with_sink(staged, error));
        }
        let buffer = self.encoder.begin(&staged, &self.files.spill);
        let (open, table) = (&mut self.files.open, self.encoder.table());
        Ok(Some(open.insert(key, table, buffer, staged, self.limits)))
    }

    #[inline]
    fn append(&mut self, slot: usize, number: u64, event: Event<'_>, now: Instant) -> Result<()> {
        let open = &mut self.files.open;
        let OpenFile { buffer, staged, .. } = &mut open.by_key[slot];
        let descriptors = E::descriptors(buffer);
        let appended = match self.encoder.append(buffer, event, staged) {
            Err(error) if error.scope() == Scope::Event => return self.reject(number, error),
            appended => appended,
        };
        open.hold(slot, number, event.body().len(), now);
        let file = &open.by_key[slot];
        match appended {
            Ok(bytes) => self.files.unchecked_bytes += bytes,
            Err(error) => return self.fail_open(slot, error),
        }
        if file.is_full(self.limits) {
            self.finish_full(slot)?;
        } else if E::descriptors(&file.buffer) > descriptors {
            self.make_room(0)?;
        }
        if self.files.unchecked_bytes >= BUDGET_STEP {
            self.keep_to_budget()?;
        }
        Ok(())
    }

    /// Creates files now instead of at their first block, so that errors are reported early.
    fn create_new_files(&mut self) -> Result<()> {
        for slot in self.files.open.slots(|file| file.is_new) {
            let file = &mut self.files.open.by_key[slot];
            file.is_new = false;
            if let Err(error) = self.committer.create(&mut file.staged) {
                self.fail_open(slot, error)?;
            }
        }
        Ok(())
    }

    /// Seals files until there is room for `more`.
    #[cold]
    fn make_room(&mut self, more: usize) -> Result<()> {
        loop {
            let slots = self.files.open.to_evict(more, self.limits);
            if slots.is_empty() {
                break;
            }
            slots.into_iter().try_for_each(|slot| self.evict(slot))?;
        }
        let unsealed = self.files.open.by_key.len() + self.files.finished.len();
        if unsealed + more > self.limits.open_files.min(self.limits.descriptors) {
            self.seal_finished()?;
        }
        Ok(())
    }

    #[cold]
    fn keep_to_budget(&mut self) -> Result<()> {
        self.files.unchecked_bytes = 0;
        for slot in self.files.open.to_release(self.limits) {
            let open = &mut self.files.open;
            let file = &mut open.by_key[slot];
            file.numbers.release(&mut open.number_spill);
            match self.encoder.release(&mut file.buffer, &mut file.staged) {
                Ok(Release::Freed) => {}
                Ok(Release::MustFinish) => self.evict(slot)?,
                Err(error) => self.fail_open(slot, error)?,
            }
        }
        let slots = self.files.open.slots(|file| C::must_finish(&file.staged));
        slots.into_iter().try_for_each(|slot| self.evict(slot))
    }

    fn evict(&mut self, slot: usize) -> Result<()> {
        self.directories.context().count("files_evicted", 1);
        self.finish(slot)
    }

    fn finish_full(&mut self, slot: usize) -> Result<()> {
        if !C::GATHERS {
            return self.finish(slot);
        }
        let table = self.files.open.by_key[slot].table.clone();
        self.seal(|name, _| *name == *table)
    }

    /// Seals the files that are chosen by their table and by when they fall due.
    pub(crate) fn seal(&mut self, is_chosen: impl Fn(&str, Instant) -> bool) -> Result<()> {
        if C::GATHERS {
            return self.seal_tables(is_chosen);
        }
        let is_chosen = |file: &OpenFile<E>| is_chosen(&file.table, file.due(self.limits));
        for slot in self.files.open.slots(is_chosen) {
            self.finish(slot)?;
        }
        self.files.open.reschedule(self.limits);
        self.seal_finished()
    }

    /// Seals, as one, all the files of each table of which any file is chosen.
    fn seal_tables(&mut self, is_chosen: impl Fn(&str, Instant) -> bool) -> Result<()> {
        self.gather_finished()?;
        let open = self.files.open.by_key.values();
        let files = open.map(|file| (&*file.table, file.due(self.limits)));
        let chosen = files.chain(self.files.gathered.tables());
        let chosen = chosen.filter(|&(table, due)| is_chosen(table, due));
        let tables: HashSet<Box<str>> = chosen.map(|(table, _)| table.into()).collect();
        for slot in self.files.open.slots(|file| tables.contains(&file.table)) {
            self.finish(slot)?;
        }
        self.gather_finished()?;
        let Unsealed { open, gathered, .. } = &mut *self.files;
        let whole = gathered.take(|table| tables.contains(table));
        open.reschedule(self.limits);
        let waiting = gathered.tables().map(|(_, due)| due);
        open.due = waiting.chain(open.due).min();
        self.make_intents(whole)
    }

    fn gather_finished(&mut self) -> Result<()> {
        let (mut staged, held): (Vec<_>, Vec<_>) = self.files.finished.drain(..).unzip();
        let closed = self.committer.close_files(&mut staged);
        let mut result = Ok(());
        for ((staged, mut held), closed) in staged.into_iter().zip(held).zip(closed) {
            match closed.and_then(|()| held.numbers.take(&mut self.files.open.number_spill)) {
                Ok(events) => self.files.gathered.add(staged, held, events, C::merge),
                Err(error) if result.is_ok() => result = self.fail(staged, held, error),
                // The sink is failing, and this file is aborted with the open ones.
                Err(_) => self.files.finished.push((staged, held)),
            }
        }
        result
    }

    fn finish(&mut self, slot: usize) -> Result<()> {
        let (key, mut file) = self.files.open.remove(slot);
        if file.events == 0 {
            drop(file.buffer);
            return self.discard(file.staged);
        }
        let held = Held {
            due: file.due(self.limits),
            table: file.table,
            numbers: file.numbers,
        };
        if let Err(error) = self.encoder.finish(file.buffer, &mut file.staged) {
            self.failed.insert(key, self.progress.deferred.len());
            return self.fail(file.staged, held, error);
        }
        self.files.finished.push((file.staged, held));
        if self.files.finished.len() >= GROUP {
            self.seal_finished()?;
        }
        Ok(())
    }

    fn seal_finished(&mut self) -> Result<()> {
        if C::GATHERS {
            return self.gather_finished();
        }
        let finished = std::mem::take(&mut self.files.finished);
        self.make_intents(finished)
    }

    fn make_intents(&mut self, files: Vec<(C::Staged, Held)>) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let (mut staged, held): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        let mut intents = self
            .committer
            .seal(&mut staged, self.directories.context())
            .into_iter();
        let encode = |intent| serde_json::to_vec(&intent).permanent(Scope::Destination);
        let mut result = Ok(());
        for (staged, held) in staged.into_iter().zip(held) {
            match intents.next().map(|intent| intent.and_then(encode)) {
                Some(Ok(intent)) => self.files.unreported.push_back((intent, held.numbers)),
                Some(Err(error)) if result.is_ok() => result = self.fail(staged, held, error),
                // The sink is failing, and this file is aborted with the open ones.
                _ => self.files.finished.push((staged, held)),
            }
        }
        result
    }

    #[cold]
    fn reject(&mut self, number: u64, error: Error) -> Result<()> {
        if error.scope() != Scope::Event {
            return Err(error);
        }
        self.progress.rejected.push((number, error.to_string()));
        Ok(())
    }

    #[cold]
    fn fail_open(&mut self, slot: usize, error: Error) -> Result<()> {
        let (key, file) = self.files.open.remove(slot);
        drop(file.buffer);
        self.failed.insert(key, self.progress.deferred.len());
        let held = Held {
            table: file.table,
            numbers: file.numbers,
            due: Instant::now(),
        };
        self.fail(file.staged, held, error)
    }

    fn discard(&mut self, staged: C::Staged) -> Result<()> {
        let temporary = self.committer.abort(staged);
        temporary.map_or(Ok(()), |it| self.directories.discard(it))
    }

    /// Aborts a file after an error, and defers its events unless the whole sink must fail.
    fn fail(&mut self, staged: C::Staged, mut held: Held, error: Error) -> Result<()> {
        if fails_sink(&error) {
            return Err(self.abort_with_sink(staged, error));
        }
        self.discard(staged)?;
        // The cause may be that the directory could not be noted, which is no fault of its own.
        self.directories.notes.save()?;
        if !self.committer.has_other_partitions() {
            // Even if the error is permanent, it is not the events that are at fault.
            return Err(Error::retryable(Scope::Partition, error.into_cause()));
        }
        let events = held.numbers.take(&mut self.files.open.number_spill)?;
        self.defer(&held.table, events, error);
        Ok(())
    }

    fn defer(&mut self, table: &str, events: EventSet, error: Error) {
        self.directories.deferred.add(table, &events);
        self.progress.deferred.push((events, error));
    }

    /// Aborts a file of a sink that is failing with `error`. Its temporary is removed later, since
    /// during an outage each call could take the whole time limit.
    fn abort_with_sink(&mut self, staged: C::Staged, error: Error) -> Error {
        if let Some(temporary) = self.committer.abort(staged) {
            (self.directories).unpublished(&temporary.directory.url(), &temporary.name);
        }
        error
    }
}

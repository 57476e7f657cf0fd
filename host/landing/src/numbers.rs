//! The numbers of the events in a file, which its intent must name.
//!
//! Where events alternate between files, a set takes up to two bytes for each. So a file keeps only
//! its latest numbers in memory, and the earlier ones wait on disk until its intent is reported.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use flumewasm_event::{Error, EventSet, Result, Scope};
use flumewasm_spill::{PageFile, PageList};

/// The most runs that a file gathers before it puts them into its set.
const MAX_RUNS: usize = 1024;

/// A set goes to disk once it takes this much.
const MAX_SET_BYTES: usize = 8 << 10;

/// The most disk that one sink's numbers take. Beyond that they stay in memory.
const MAX_SPILL_BYTES: u64 = 4 << 30;

/// The nameless file in which all of a sink's files keep their earlier numbers.
pub(crate) struct NumberSpill(PageFile);

impl NumberSpill {
    pub(crate) fn new(directory: PathBuf) -> Self {
        Self(PageFile::new(directory, MAX_SPILL_BYTES))
    }

    fn write(&mut self, sets: &mut PageList, set: &EventSet) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(set.serialized_size());
        set.serialize_into(&mut bytes)?;
        self.0.append(sets, &bytes)
    }

    /// Adds the first `count` of `sets` to `all`.
    fn read(&self, sets: &PageList, count: usize, all: &mut EventSet) -> io::Result<()> {
        let mut bytes = io::BufReader::new(SpilledBytes {
            file: &self.0,
            sets,
            position: 0,
        });
        for _ in 0..count {
            *all |= EventSet::deserialize_from(&mut bytes)?;
        }
        Ok(())
    }
}

struct SpilledBytes<'a> {
    file: &'a PageFile,
    sets: &'a PageList,
    position: usize,
}

impl io::Read for SpilledBytes<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(self.sets, self.position, buffer)?;
        self.position += count;
        Ok(count)
    }
}

#[derive(Default)]
pub(crate) struct EventNumbers {
    /// Ascending, and not in `set` yet.
    runs: Vec<Range<u64>>,
    set: EventSet,
    /// Earlier sets, end to end.
    spilled: PageList,
    spilled_sets: usize,
}

impl EventNumbers {
    #[inline]
    pub(crate) fn push(&mut self, number: u64, spill: &mut NumberSpill) {
        let is_full = self.runs.len() == MAX_RUNS;
        match self.runs.last_mut() {
            Some(run) if run.end == number => return run.end += 1,
            Some(run) if run.end > number || is_full => self.fold_and_spill(spill),
            _ => {}
        }
        self.runs.push(number..number + 1);
    }

    /// The bytes that [`release`](Self::release) frees.
    pub(crate) fn memory(&self) -> usize {
        self.runs.capacity() * size_of::<Range<u64>>()
    }

    pub(crate) fn release(&mut self, spill: &mut NumberSpill) {
        self.fold_and_spill(spill);
        self.runs = Vec::new();
    }

    /// Adds numbers to those in memory.
    pub(crate) fn extend(&mut self, numbers: EventSet) {
        self.set |= numbers;
    }

    /// Takes out all the numbers. An error fails the sink, whose runner knows which events it held.
    pub(crate) fn take(&mut self, spill: &mut NumberSpill) -> Result<EventSet> {
        self.fold();
        let Self {
            mut set,
            spilled,
            spilled_sets,
            ..
        } = std::mem::take(self);
        let read = spill.read(&spilled, spilled_sets, &mut set);
        spill.0.free(spilled);
        read.map(|()| set).map_err(|error| {
            let directory = spill.0.directory().display();
            let why = format!("cannot read a temporary file in {directory}: {error}");
            Error::retryable(Scope::Destination, why)
        })
    }

    fn fold(&mut self) {
        let is_long = |run: &Range<u64>| run.end - run.start >= 32;
        let short = self.runs.iter().filter(|run| !is_long(run));
        self.set |= EventSet::from_sorted_iter(short.flat_map(Range::clone)).expect("ascending");
        for run in self.runs.drain(..).filter(is_long) {
            self.set.insert_range(run);
        }
    }

    /// A set that the disk has no room for stays in memory.
    #[cold]
    fn fold_and_spill(&mut self, spill: &mut NumberSpill) {
        let steps = |set: &EventSet| set.serialized_size() / MAX_SET_BYTES;
        let before = steps(&self.set);
        self.fold();
        if steps(&self.set) > before && spill.write(&mut self.spilled, &self.set).is_ok() {
            self.set.clear();
            self.spilled_sets += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives each number to one of three files, and repeats with lower ones, as after a deferral.
    /// Returns the most bytes that a set took.
    fn comes_back_whole(directory: PathBuf) -> usize {
        let (mut spill, mut random) = (NumberSpill::new(directory), fastrand::Rng::with_seed(1));
        let mut files: [(EventNumbers, Vec<u64>); 3] = Default::default();
        let (mut file, mut most) = (0, 0);
        for number in ((1 << 32) - 50_000..(1 << 32) + 150_000).chain(0..1000) {
            if number % 1000 > 100 {
                file = random.usize(..3);
            }
            let (numbers, expected) = &mut files[file];
            numbers.push(number, &mut spill);
            expected.push(number);
            if number % 1000 == 0 {
                most = most.max(numbers.set.serialized_size());
            }
            if number % 30_000 == 0 {
                numbers.release(&mut spill);
            }
        }
        for (mut numbers, mut expected) in files {
            expected.sort_unstable();
            assert!(numbers.take(&mut spill).unwrap().iter().eq(expected));
        }
        most
    }

    #[test]
    fn the_numbers_of_alternating_events_come_back_whole_and_take_little_memory() {
        let directory = tempfile::tempdir().unwrap();
        assert!(comes_back_whole(directory.path().into()) < MAX_SET_BYTES);
    }

    #[test]
    fn numbers_that_cannot_go_to_disk_stay_in_memory() {
        let directory = tempfile::tempdir().unwrap();
        assert!(comes_back_whole(directory.path().join("missing")) > 2 * MAX_SET_BYTES);
    }
}

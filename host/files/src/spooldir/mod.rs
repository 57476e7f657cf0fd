//! Reads each file that is put in a directory, once.
//!
//! A file is read to its end, then *retired* (renamed, deleted or marked) once its events are
//! settled, and only then is its position forgotten. A crash between any two repeats nothing.

mod directory;
mod tracker;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow};
use flumewasm_config::model::files::SpooldirSource;
use flumewasm_event::{Intake, Misconfigured, Position, Positions, Source, Ticket};

use self::directory::Directory;
use crate::feed::{self, Feed, Halt, Input, Step};
use crate::lines::{Cutter, Ending, Labels};
use crate::mark::{FileId, Mark, Stamp, micros};
use crate::names;

/// The key of a position that only says that there has been a run.
const STARTED: &str = "(started)";
/// Small files share batches and syncs, up to this many.
const FILES_PER_GROUP: usize = 256;
/// A file written more recently than this may still be being copied in.
const QUIET: Duration = Duration::from_secs(1);
/// How long a stop waits to retire what has been read.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// The `spooldir` source.
pub struct Spooldir {
    settings: SpooldirSource,
    directory: Directory,
    cutter: Cutter,
}

impl Spooldir {
    pub fn new(settings: &SpooldirSource) -> anyhow::Result<Self> {
        let mut cutter = Cutter::new(
            settings.charset.as_deref(),
            settings.decode_errors,
            settings.multiline.as_ref(),
            settings.batch_size,
        )?;
        cutter.keep_carriage_return = settings.keep_carriage_return;
        Ok(Self {
            settings: settings.clone(),
            directory: Directory::new(settings)?,
            cutter,
        })
    }
}

impl Source for Spooldir {
    fn probe(&mut self) -> anyhow::Result<()> {
        self.directory.list()?.faults.pop().map_or(Ok(()), Err)
    }

    fn run(&mut self, intake: &Arc<dyn Intake>) -> anyhow::Result<()> {
        let mut spooler = Spooler {
            source: self,
            feed: Feed::new(&**intake, &self.cutter),
            positions: intake.positions(),
            finished: HashMap::new(),
            foreign: HashSet::new(),
            fault: None,
        };
        feed::outcome(spooler.run())
    }
}

/// A file that has been read to its end.
struct Finished {
    id: FileId,
    stamp: Stamp,
    /// What must settle before it is retired. `None` until its last events are submitted.
    ticket: Option<Ticket>,
}

/// One run of the source.
struct Spooler<'a> {
    source: &'a Spooldir,
    feed: Feed<'a>,
    positions: Positions,
    finished: HashMap<PathBuf, Finished>,
    /// The keys of the files that the log has said are not text.
    foreign: HashSet<String>,
    /// The last fault that kept a file from being read or retired.
    fault: Option<String>,
}

impl Spooler<'_> {
    fn run(&mut self) -> Result<(), Halt> {
        let intake = self.feed.intake;
        if self.positions.remove(STARTED).is_none() {
            self.source.directory.list()?;
            self.take_over()?;
            self.feed.record(STARTED, Some(Position::default()));
        }
        loop {
            self.round()?;
            if intake.once() || intake.rest(self.source.settings.poll_interval.0) {
                break;
            }
        }
        while !self.finished.is_empty() && !intake.settle(STOP_PATIENCE) && !intake.stopping() {}
        self.retire()?;
        match self.fault.take().filter(|_| intake.once()) {
            Some(fault) => Err(Halt::Failed(Misconfigured(fault).into())),
            None => Ok(()),
        }
    }

    /// Goes on in the file that Flume was reading when it stopped.
    fn take_over(&mut self) -> anyhow::Result<()> {
        let directory = &self.source.directory;
        let Some(tracked) = tracker::read(&directory.tracker_dir)? else {
            return Ok(());
        };
        let path = std::path::absolute(tracked.file)?;
        let file = match feed::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file.with_context(|| format!("cannot read {path:?}"))?,
        };
        let metadata = file.metadata()?;
        let mut mark = Mark::start(FileId::of(&metadata));
        // Otherwise it is another file of the same name.
        if Stamp::of(&metadata).modified <= tracked.saved && metadata.len() >= tracked.offset {
            mark.seek(&file, tracked.offset)?;
            let (source, offset) = (self.feed.intake.name(), tracked.offset);
            tracing::info!(source, offset, "going on from Flume's position in {path:?}");
            self.record(&names::text(&path), Some(mark.position()));
        }
        Ok(())
    }

    fn round(&mut self) -> Result<(), Halt> {
        let intake = self.feed.intake;
        let listed = Instant::now();
        let listing = self.source.directory.list()?;
        let mut failed = listing.faults.len() as u64;
        if failed == 0 {
            self.forget_all_but(&listing.files);
        }
        for fault in listing.faults {
            self.report(fault);
        }
        let mut waiting = listing.files;
        let now = micros(SystemTime::now());
        waiting.retain(|(path, stamp)| {
            let is_quiet = now.abs_diff(stamp.modified) >= QUIET.as_micros() as u64;
            !self.finished.contains_key(path) && (is_quiet || intake.once())
        });
        let mut lag: u64 = waiting.iter().map(|(_, stamp)| stamp.length).sum();
        for (index, (path, stamp)) in waiting.iter().enumerate() {
            lag -= stamp.length;
            if intake.stopping() {
                break;
            }
            match self.read(path, lag + failed)? {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    self.report(anyhow!("cannot read {path:?}: {error}"));
                    failed += 1;
                }
                _ => {}
            }
            if (index + 1) % FILES_PER_GROUP == 0 || stamp.length > feed::CHUNK_BYTES as u64 {
                self.retire()?;
            }
        }
        self.retire()?;
        self.feed.shrink();
        // What cannot be read is of unknown size, and must not pass for nothing.
        intake.set_lag(lag + failed);
        if failed == 0 && !intake.stopping() {
            intake.set_caught_up(listed);
        }
        Ok(())
    }

    fn forget_all_but(&mut self, files: &[(PathBuf, Stamp)]) {
        let present: HashSet<String> = files.iter().map(|(path, _)| names::text(path)).collect();
        self.foreign.retain(|key| present.contains(key));
        for (key, _) in (self.positions).extract_if(.., |key, _| !present.contains(key)) {
            self.feed.record(&key, None);
        }
    }

    /// The outer error ends the run; the inner concerns only this file.
    fn read(&mut self, path: &Path, later_bytes: u64) -> Result<io::Result<()>, Halt> {
        let (intake, key) = (self.feed.intake, names::text(path));
        let stored = self.positions.get(&key);
        let stored = stored.map(|at| Mark::parse(&key, at).map(|mark| (mark, at.offset)));
        let stored = stored.transpose().map_err(anyhow::Error::new)?;
        let (file, id, stamp, mut mark) = match resume(path, stored) {
            Ok(resumed) => resumed,
            Err(error) => return Ok(Err(error)),
        };
        let input = Input {
            file: &file,
            key: &key,
            labels: &self.labels(path),
            length: stamp.length,
            ending: Ending::Closed,
        };
        let step = loop {
            intake.set_lag(later_bytes + stamp.length.saturating_sub(mark.offset));
            match self.feed.step(&input, &mut mark)? {
                Step::More if !intake.stopping() => {}
                step => break step,
            }
        };
        if let Step::Foreign(format) = step {
            if self.foreign.insert(key) {
                let source = intake.name();
                tracing::warn!(source, "{path:?} is not read: it is {format}, or ignore it");
                intake.count("files_skipped", 1);
            }
            return Ok(Ok(()));
        }
        // Even if nothing was read, so that there is a ticket later than an earlier run's events.
        self.record(&key, Some(mark.position()));
        match step {
            Step::Unreadable(error) => return Ok(Err(error)),
            Step::Drained if mark.offset == stamp.length => {
                let ticket = None;
                (self.finished).insert(path.into(), Finished { id, stamp, ticket });
            }
            _ => {}
        }
        Ok(Ok(()))
    }

    /// Submits what has been read, and retires the files whose events are settled.
    fn retire(&mut self) -> Result<(), Halt> {
        let (intake, latest) = (self.feed.intake, self.feed.flush()?);
        intake.await_stored(latest)?;
        let settled = intake.settled();
        let is_due =
            |_: &PathBuf, file: &mut Finished| *file.ticket.get_or_insert(latest) <= settled;
        let due: Vec<(PathBuf, Finished)> = self.finished.extract_if(is_due).collect();
        let (mut retired, mut changed) = (Vec::new(), HashSet::new());
        for (path, file) in due {
            // If it has grown or been replaced since, the next round reads what is new.
            let now = fs::metadata(&path).map(|now| (FileId::of(&now), Stamp::of(&now)));
            if now.ok() != Some((file.id, file.stamp)) {
                continue;
            }
            match self.source.directory.retire(&path) {
                Ok(directory) => {
                    changed.insert(directory);
                    retired.push(names::text(&path));
                }
                Err(fault) => self.report(fault),
            }
        }
        for directory in changed {
            let synced = File::open(&directory).and_then(|handle| handle.sync_all());
            synced.with_context(|| format!("cannot sync {directory:?}"))?;
        }
        intake.count("files_finished", retired.len() as u64);
        retired.iter().for_each(|key| self.record(key, None));
        self.feed.flush().map(drop)
    }

    fn record(&mut self, key: &str, position: Option<Position>) {
        match &position {
            Some(position) => self.positions.insert(key.into(), position.clone()),
            None => self.positions.remove(key),
        };
        self.feed.record(key, position);
    }

    fn labels(&self, path: &Path) -> Labels {
        let settings = &self.source.settings;
        let mut labels = Labels::new(names::text(path), None);
        if let Some(name) = &settings.file_header {
            labels.set(name, &names::text(path));
        }
        if let Some((name, base)) = settings.basename_header.as_ref().zip(path.file_name()) {
            labels.set(name, &names::text(base.as_ref()));
        }
        labels
    }

    fn report(&mut self, fault: anyhow::Error) {
        self.feed.intake.report(&fault);
        self.fault = Some(format!("{fault:#}"));
    }
}

/// Opens a file at its stored mark and offset or, if it is not the file marked, at its beginning.
fn resume(path: &Path, stored: Option<(Mark, u64)>) -> io::Result<(File, FileId, Stamp, Mark)> {
    let file = feed::open(path)?;
    let metadata = file.metadata()?;
    let id = FileId::of(&metadata);
    let mark = match stored {
        Some((mut mark, offset)) if mark.names(id) && mark.fits(&file)? => {
            if offset != mark.offset {
                mark.seek(&file, offset)?;
            }
            mark
        }
        _ => Mark::start(id),
    };
    Ok((file, id, Stamp::of(&metadata), mark))
}

#[cfg(test)]
mod tests;

//! The half of a sink that keeps files hidden, and then makes them visible exactly once.

use std::sync::{Arc, OnceLock};

use flumewasm_event::{Error, Outcome, Result, Scope, SinkContext};
use flumewasm_fs::Location;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Directories, Round, Temporary, in_parallel};

/// A protocol of publication, such as a rename or a transaction.
///
/// ```text
/// begin → create → (the encoder writes) → seal → (the runner records the intent) → commit
///   └────────┴───────────────┴─────────────┴→ abort
/// ```
///
/// The crate's documentation says what follows an error.
pub trait Committer: Send {
    /// What the encoder says about where a file belongs.
    type Partition;
    /// A file from `begin` until it is sealed or aborted. No reader sees it.
    type Staged: Send;
    /// All that `commit` needs, also in a later run or release. It is stored as JSON, which must
    /// name the committer and a version, so that no other intent can be read as one of these.
    type Intent: Serialize + DeserializeOwned;

    /// The most intents that one call of [`commit`](Self::commit) is given.
    const COMMITS_AT_ONCE: usize = 1;

    /// Whether one intent publishes all the files of a table. A file that ends early is then
    /// [closed](Self::close_files) and [merged](Self::merge) with the table's others. As soon as one
    /// of a table's files is due or full, all of them are, and the whole is sealed as one file.
    const GATHERS: bool = false;

    /// Looks for what it needs on this machine, without touching the network.
    fn check_locally(&mut self) -> Result<()>;

    /// Tests that the destination can be reached, without changing it.
    fn probe(&mut self) -> Result<()>;

    /// Connects to the destination, after the encoder has.
    fn open(&mut self, context: &Arc<dyn SinkContext>) -> Result<()>;

    /// Drops every connection. It comes last, even if `open` failed.
    fn close(&mut self) {}

    /// Puts what the encoder [says of an event](crate::Encoder::preview) in full.
    fn preview(&mut self, place: String) -> String {
        place
    }

    /// Finds a directory that a note names, without calling its file system.
    fn resolve(&mut self, url: &str) -> Result<Location>;

    /// Does what [`Sink::serve_direct`](flumewasm_event::Sink::serve_direct) asks.
    fn serve_direct(&mut self) {}

    /// A directory that every agent with these settings finds and may write, before any event has
    /// come. A direct channel keeps its intents below it.
    fn home(&mut self) -> Result<Location> {
        Err(Error::settings("its settings name no directory"))
    }

    /// Does what [`Sink::discard`](flumewasm_event::Sink::discard) asks.
    fn discard(&mut self, _intent: &Self::Intent) -> Result<()> {
        Ok(())
    }

    /// Whether this sink takes over a directory that a renamed or removed sink has left. One that
    /// it does not is only cleaned, and only if it is owed no marker or registration.
    fn adopts(&mut self, url: &str) -> bool;

    /// Whether [`upkeep`](Self::upkeep) registers directories as the partitions of a table.
    fn registers(&self) -> bool {
        false
    }

    /// Undoes what earlier runs left, other than temporaries. No intent is unresolved then, and no
    /// file is open.
    fn sweep(&mut self, _directories: &mut Directories) -> Result<()> {
        Ok(())
    }

    /// Stages a new file, under a name from [`Directories::enter`]. If it fails after it has taken
    /// that name, it must [discard](Directories::discard) it or keep it for the next attempt.
    fn begin(
        &mut self,
        partition: Self::Partition,
        directories: &mut Directories,
    ) -> Result<Self::Staged>;

    /// Comes at the end of the batch in which a file was begun. Files that are created here, and
    /// not in `begin`, share one write of their directories' notes.
    fn create(&mut self, _file: &mut Self::Staged) -> Result<()> {
        Ok(())
    }

    /// Whether an open file may take one of the process's descriptors. An upload takes none.
    fn holds_descriptors(&mut self) -> bool {
        true
    }

    /// Whether a file is to be finished before its time, for the sake of where its bytes go. It is
    /// asked of every open file whenever the budget of memory is checked.
    fn must_finish(_file: &Self::Staged) -> bool {
        false
    }

    /// Only if it gathers: makes finished files durable. Returns a result for each, in order.
    fn close_files(&mut self, files: &mut [Self::Staged]) -> Vec<Result<()>> {
        files.iter().map(|_| Ok(())).collect()
    }

    /// Only if it gathers: adds a closed file to the others of its table.
    fn merge(_table: &mut Self::Staged, _file: Self::Staged) {}

    /// Makes finished files durable. Returns the intent of each, in order. Those that fail are
    /// then aborted. After an error that fails the sink, the rest may be left without a result.
    fn seal(
        &mut self,
        files: &mut [Self::Staged],
        context: &dyn SinkContext,
    ) -> Vec<Result<Self::Intent>>;

    /// Gives a file up, and hands back its temporary, if any, for the engine to remove. What cannot
    /// be undone now is left to the next [`sweep`](Self::sweep).
    fn abort(&mut self, file: Self::Staged) -> Option<Temporary>;

    /// Asked after a file has failed with an error of its partition. After `false` the sink fails
    /// instead, so that its group can turn to another sink.
    fn has_other_partitions(&mut self) -> bool {
        true
    }

    /// Performs intents, any of which may have been performed before, and tells `directories` what
    /// became of their temporaries. Returns their outcomes in order. It may stop after any of
    /// them, and the rest are offered again.
    fn commit(
        &mut self,
        intents: &[Self::Intent],
        directories: &mut Directories,
    ) -> Vec<Result<Outcome>>;

    /// Intents with the same key are committed in the order in which they were sealed: each only
    /// once the outcome of the one before is durable.
    fn ordering_key(_intent: &Self::Intent) -> Option<&str> {
        None
    }

    /// Comes about once a second while any directory is in use or the sink has a watermark, and
    /// before markers are written.
    fn upkeep(&mut self, _directories: &mut Directories, _round: Round) {}
}

/// Whether an error concerns more than one event, partition or table.
pub fn fails_sink(error: &Error) -> bool {
    matches!(error.scope(), Scope::Destination | Scope::Settings)
}

/// Takes results up to the first that [fails the sink](fails_sink). During an outage, each further
/// call could take the whole time limit.
pub fn until_sink_fails<T>(results: impl Iterator<Item = Result<T>>) -> Vec<Result<T>> {
    let mut taken = Vec::new();
    for result in results {
        let is_last = result.as_ref().is_err_and(fails_sink);
        taken.push(result);
        if is_last {
            break;
        }
    }
    taken
}

/// The same for `work` that is done [in parallel](in_parallel). Each item has a result, which is an
/// error for those that were not tried.
pub fn in_parallel_until_sink_fails<T: Send, R: Send>(
    items: Vec<T>,
    width: usize,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Vec<Result<R>> {
    // An item that is not tried may come first, and so be the one that is reported.
    let failure = OnceLock::new();
    in_parallel(items, width, |item| {
        if let Some(why) = failure.get() {
            let why = format!("it was not tried, after {why}");
            return Err(Error::retryable(Scope::Destination, why));
        }
        work(item).inspect_err(|error| {
            if fails_sink(error) {
                failure.get_or_init(|| error.to_string());
            }
        })
    })
}

//! What the protocol asks its driver to do, and what the driver answers.

use flumewasm_event::{Committed, GroupOffsets};

use super::{Address, Contents, Part, SharedIntent, Verdict};

/// Each may be taken more than once. It is answered by [`Answer::Done`] unless it says otherwise.
#[derive(Clone, Debug)]
pub enum Step<'a> {
    /// Have every sink seal all that it was given: [`Answer::Sealed`].
    Seal,
    Store(&'a Address, &'a SharedIntent),
    /// [`Answer::Loaded`].
    Load(&'a Address),
    /// Ask the group about these streams: [`Answer::Fetched`].
    Fetch(Vec<String>),
    /// [`Answer::Committed`].
    Commit(GroupOffsets),
    /// Bring *every* part to an outcome, even after one has failed: [`Answer::Published`]. A part
    /// that was left to a frozen agent could take the number of a later one. Only the parts that
    /// must follow a failed one are left, as every agent leaves them.
    Publish(&'a Address, &'a Contents),
    /// Note on the shelf that an heir may publish the intent.
    Mark(&'a Address),
    /// Look for that note: [`Answer::Marked`].
    FindMark(&'a Address),
    Record(&'a Address, Verdict),
    /// Look for a verdict: [`Answer::Consulted`]. Of two, `Published` is the one that counts.
    Consult(&'a Address),
    /// List this term's shelf: [`Answer::Listed`].
    List,
    /// Have the sinks take over the notes in these files of a term that is over, and then remove
    /// the files.
    Adopt {
        term: &'a str,
        files: &'a [String],
    },
    /// Have the sinks free what these parts hold, unless they were published.
    Discard(&'a [Part]),
    /// Remove files from this term's shelf, in order.
    Remove(Vec<String>),
}

#[derive(Clone, Debug)]
pub enum Answer {
    Done,
    Sealed(Contents),
    /// `None` if the file is gone or damaged.
    Loaded(Option<SharedIntent>),
    Fetched(GroupOffsets),
    Committed(Committed),
    Marked(bool),
    Published(Verdict),
    Consulted(Option<Verdict>),
    Listed(Vec<String>),
}

/// A task after an answer.
pub(super) enum Progress<T, E> {
    Next(T),
    Ended(E),
}

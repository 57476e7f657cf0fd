//! The protocol of the direct channel, as a state machine with no I/O.
//!
//! The source's group records how far each stream is published. To move that on, an agent seals all
//! that it has read, stores one [`SharedIntent`] on a shelf at the destination, and names it beside
//! the *old* offsets. Whoever holds those streams from then on can finish it.
//!
//! - An intent is *decided* once every one of its streams bears its name. Nothing is published
//!   before that, and a decided span is never read again.
//! - A name is taken off a stream of a decided intent only after its [`Verdict`] is on the shelf.
//! - A stream also loses the name if its topic is deleted. So nothing is published until either each
//!   stream that bears the name has been told of the decision, or the shelf has a *mark*.
//! - Hence an heir that finds no decision in the group, no verdict and no mark knows that nothing
//!   was published. With only a mark it cannot know, and counts what it reads again.
//! - A stream is claimed only once it bears no name.
//! - A *term* lasts from an agent's first claim until it gives up any stream. All its intents
//!   include one stream, its *anchor*. So whoever has claimed that stream since knows that the term
//!   will publish nothing more, and sweeps what it left.
//! - An intent stays on the shelf while any stream bears its name.
//!
//! It rests on two promises of others. The group refuses a commit from an agent that it has expelled,
//! and a sink's intent may be performed again at any time, by anyone.
//!
//! The driver asks for the next [`Step`], takes it, and passes the [`Answer`] back. A step that fails
//! is taken again. When the agent loses a stream, the driver drops the whole [`Protocol`].

mod commit;
mod intent;
mod step;
mod sweep;

use std::collections::BTreeMap;

use flumewasm_event::{Committed, GroupOffset, GroupOffsets};

use self::commit::Commit;
pub use self::commit::Fate;
pub use self::intent::{Address, Contents, Part, SharedIntent, Spans, Verdict, notes_file};
use self::step::Progress;
pub use self::step::{Answer, Step};
use self::sweep::Sweep;

/// One agent's part in the protocol, for one term.
#[derive(Clone, Debug, Default)]
pub struct Protocol {
    term: Option<Term>,
    /// For each claimed stream, from the group's offset to the end of what was read.
    spans: Spans,
    /// For each claimed stream, what the names of the terms that it anchors begin with.
    keys: BTreeMap<String, String>,
    task: Option<Task>,
}

#[derive(Clone, Debug)]
pub struct Term {
    pub anchor: String,
    /// `KEY-ID`, which the names of all its files begin with.
    pub name: String,
    shelf: String,
    intents: u64,
}

#[derive(Clone, Debug)]
enum Task {
    /// Asks the group whether these streams bear names.
    Inherit(Vec<String>),
    /// Finishes another term's intent, and then asks again.
    Finish(Commit, Vec<String>),
    Commit(Commit),
    Sweep(Sweep),
}

/// What the driver must know of an answer's consequences.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The streams that were to be inherited may be claimed.
    Inherited,
    /// This many offsets of a broken intent are about to be given up, to be read again. It comes
    /// before the step that does so, which the agent may not outlive. Of an intent that is gone,
    /// it counts the offsets of all streams.
    MayDouble(Address, u64),
    /// An inherited intent is done with. It has this many offsets of those streams.
    Finished(Address, Fate, u64),
    /// The same of this term's own. After [`Fate::Broken`] the term must end.
    Committed(Address, Fate, u64),
    /// With `false`, something is left for a later sweep.
    Swept(bool),
    /// A commit may yet arrive and undo later ones. Only leaving the group prevents that.
    InDoubt,
}

impl Protocol {
    pub fn term(&self) -> Option<&Term> {
        self.term.as_ref()
    }

    /// Whether a task is under way. Nothing may be read, claimed or begun meanwhile.
    pub fn is_busy(&self) -> bool {
        self.task.is_some()
    }

    pub fn is_sweeping(&self) -> bool {
        matches!(self.task, Some(Task::Sweep(_)))
    }

    pub fn has_uncommitted(&self) -> bool {
        self.spans.values().any(|span| !span.is_empty())
    }

    /// Begins to free streams that the agent has gained of the intents that they name.
    pub fn inherit(&mut self, streams: Vec<String>) {
        self.begin(Task::Inherit(streams));
    }

    /// Adds a stream that was inherited, and whose `start` the group has accepted since. Its `key`
    /// is the same for every agent, has no `-` or `.`, and is no other stream's on this shelf.
    pub fn claim(&mut self, stream: &str, key: String, start: u64) {
        self.spans.insert(stream.into(), start..start);
        self.keys.insert(stream.into(), key);
    }

    /// Begins the term, once a stream is claimed. No other term has this `id`.
    pub fn begin_term(&mut self, id: &str, shelf: String) -> Option<&Term> {
        let (anchor, key) = self.keys.first_key_value()?;
        Some(self.term.insert(Term {
            anchor: anchor.clone(),
            name: format!("{key}-{id}"),
            shelf,
            intents: 0,
        }))
    }

    /// Notes that the sinks were given all before `offset`. Returns whether the stream is claimed.
    pub fn read(&mut self, stream: &str, offset: u64) -> bool {
        let span = self.spans.get_mut(stream);
        span.map(|span| span.end = offset).is_some()
    }

    /// Begins to commit all that was read.
    pub fn cut(&mut self) {
        let Some(term) = &mut self.term else {
            return;
        };
        term.intents += 1;
        let address = Address {
            shelf: term.shelf.clone(),
            name: format!("{}.{}", term.name, term.intents),
        };
        let mut spans = self.spans.clone();
        spans.retain(|stream, span| !span.is_empty() || *stream == term.anchor);
        self.begin(Task::Commit(Commit::own(address, spans)));
    }

    /// Begins to sweep what is left of the terms that the claimed streams anchored before.
    pub fn sweep(&mut self) {
        let Some(term) = &self.term else {
            return;
        };
        let committed = self.spans.iter().map(|(stream, span)| {
            let (offset, intent) = (span.start, None);
            (stream.clone(), GroupOffset { offset, intent })
        });
        let keys = self.keys.values().cloned().collect();
        let sweep = Sweep::new(&term.name, &term.shelf, keys, committed.collect());
        self.begin(Task::Sweep(sweep));
    }

    /// Gives up a sweep whose step has failed, since events should not wait for it.
    pub fn put_off_sweep(&mut self) {
        self.task.take_if(|task| matches!(task, Task::Sweep(_)));
    }

    fn begin(&mut self, task: Task) {
        assert!(!self.is_busy(), "one task at a time");
        self.task = Some(task);
    }

    /// What to do next, while a task is under way.
    pub fn step(&self) -> Option<Step<'_>> {
        Some(match self.task.as_ref()? {
            Task::Inherit(streams) => Step::Fetch(streams.clone()),
            Task::Finish(commit, _) | Task::Commit(commit) => commit.step(),
            Task::Sweep(sweep) => sweep.step(),
        })
    }

    /// Takes the answer to the current [`step`](Self::step).
    pub fn answer(&mut self, answer: Answer) -> Option<Notice> {
        let answer = match answer {
            Answer::Committed(Committed::Accepted) => Answer::Done,
            Answer::Committed(Committed::Refused) => return None,
            Answer::Committed(Committed::Unanswered) => return Some(Notice::InDoubt),
            other => other,
        };
        let (task, notice) = match (self.task.take()?, answer) {
            (Task::Inherit(streams), Answer::Fetched(offsets)) => Self::heed(streams, &offsets),
            (Task::Inherit(_), answer) => unreachable!("{answer:?} answers no fetch"),
            (Task::Finish(commit, streams), answer) => match commit.answer(answer) {
                Progress::Next(commit) => (Some(Task::Finish(commit, streams)), None),
                Progress::Ended((address, fate, extent)) => {
                    let notice = Notice::Finished(address, fate, extent);
                    (Some(Task::Inherit(streams)), Some(notice))
                }
            },
            (Task::Commit(commit), answer) => match commit.answer(answer) {
                Progress::Next(commit) => (Some(Task::Commit(commit)), None),
                Progress::Ended((address, fate, extent)) => {
                    if fate == Fate::Published {
                        self.spans.values_mut().for_each(|it| it.start = it.end);
                    }
                    (None, Some(Notice::Committed(address, fate, extent)))
                }
            },
            (Task::Sweep(sweep), answer) => match sweep.answer(answer) {
                Progress::Next(sweep) => (Some(Task::Sweep(sweep)), None),
                Progress::Ended(is_complete) => (None, Some(Notice::Swept(is_complete))),
            },
        };
        self.task = task;
        notice.or_else(|| match &self.task {
            Some(Task::Finish(commit, _) | Task::Commit(commit)) => {
                let (address, extent) = commit.doubles()?;
                Some(Notice::MayDouble(address, extent))
            }
            _ => None,
        })
    }

    /// Takes up the first intent that any of the streams names.
    fn heed(streams: Vec<String>, offsets: &GroupOffsets) -> (Option<Task>, Option<Notice>) {
        let Some(name) = offsets.values().find_map(|it| it.intent.as_deref()) else {
            return (None, Some(Notice::Inherited));
        };
        let bearers = offsets
            .iter()
            .filter(|(_, it)| it.intent.as_deref() == Some(name));
        let starts = bearers.map(|(stream, it)| (stream.clone(), it.offset..it.offset));
        let commit = Commit::inherited(name, starts.collect());
        (Some(Task::Finish(commit, streams)), None)
    }
}

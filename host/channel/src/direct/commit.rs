//! The way of one intent, for the agent that seals it and for each that inherits a stream of it.
//!
//! ```text
//! its agent:  Sealing → Storing → Deciding → Announcing ─┐
//!                                                        ├→ Publishing → Verifying → Recording
//! an heir:    Loading → Comparing ──────→ Consulting ────┘                               ↓
//!                        ↓     ↑              ↓                          (Removing) ← Moving
//!                        Marking           Searching
//! ```
//!
//! An heir goes straight to `Moving` if the intent has a verdict, was never decided or is gone.
//! Whoever finds it broken passes through `Confirming` first.

use flumewasm_event::GroupOffset;

use super::intent::{Evidence, announced, extent};
use super::step::Progress;
use super::{Address, Answer, Contents, SharedIntent, Spans, Step, Verdict};

/// What became of an intent's spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Published,
    /// None of it was visible, and it is read again.
    Undecided,
    /// It is read again, although some of it may be visible.
    Broken,
}

impl From<Verdict> for State {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Published => Self::Moving(Fate::Published),
            Verdict::Broken => Self::Confirming,
        }
    }
}

#[derive(Clone, Debug)]
enum State {
    Sealing,
    Storing(SharedIntent),
    Deciding(Contents),
    /// Tells every stream that all bear the name, so that any one of them can show it.
    Announcing(Contents),
    Loading,
    /// The group is asked before the shelf: a name that has gone by then left a verdict behind.
    Comparing {
        intent: SharedIntent,
        is_marked: bool,
    },
    /// Leaves word for the heir of a stream that was not told. The group is then asked again, so
    /// that whoever finds the decision erased later also finds the mark.
    Marking(SharedIntent),
    /// With the contents only if the group showed the intent to be decided.
    Consulting(Option<Contents>),
    /// Looks for the mark of an heir that may have begun to publish.
    Searching,
    Publishing(Contents),
    /// Once another agent has found the intent broken and read on, its later commits can make a
    /// part look published.
    Verifying,
    Recording(Verdict),
    /// Commits the name again. To an agent that was expelled, a finished intent looks broken too.
    Confirming,
    Moving(Fate),
    Removing(Fate),
}

#[derive(Clone, Debug)]
pub(super) struct Commit {
    address: Address,
    /// As its streams bear it.
    name: String,
    /// The streams of the intent that this agent holds. An heir learns their ends from the intent.
    spans: Spans,
    /// How many offsets they hold. Until an heir knows that, how many the whole intent does.
    extent: u64,
    /// Whether the intent's files are this agent's to remove. An heir leaves them to the sweep,
    /// since the heirs of other streams may still need them.
    owns_files: bool,
    state: State,
}

impl Commit {
    pub fn own(address: Address, spans: Spans) -> Self {
        Self {
            name: address.with_extent(extent(&spans)),
            address,
            extent: extent(&spans),
            spans,
            owns_files: false,
            state: State::Sealing,
        }
    }

    pub fn inherited(name: &str, spans: Spans) -> Self {
        let (address, extent) = Address::parse(name);
        Self {
            address,
            name: name.into(),
            spans,
            extent,
            owns_files: false,
            state: State::Loading,
        }
    }

    /// Its address and extent, if its next step is to give up records that may be visible.
    pub fn doubles(&self) -> Option<(Address, u64)> {
        matches!(self.state, State::Moving(Fate::Broken))
            .then(|| (self.address.clone(), self.extent))
    }

    pub fn step(&self) -> Step<'_> {
        let address = &self.address;
        match &self.state {
            State::Sealing => Step::Seal,
            State::Storing(intent) => Step::Store(address, intent),
            State::Deciding(_) | State::Confirming => {
                self.commit(|start, _| (start, Some(self.name.clone())))
            }
            State::Announcing(_) => self.commit(|start, _| (start, Some(announced(&self.name)))),
            State::Loading => Step::Load(address),
            State::Comparing { intent, .. } => {
                Step::Fetch(intent.streams.keys().cloned().collect())
            }
            State::Marking(_) => Step::Mark(address),
            State::Searching => Step::FindMark(address),
            State::Consulting(_) | State::Verifying => Step::Consult(address),
            State::Publishing(contents) => Step::Publish(address, contents),
            State::Recording(verdict) => Step::Record(address, *verdict),
            State::Moving(Fate::Published) => self.commit(|_, end| (end, None)),
            State::Moving(Fate::Undecided | Fate::Broken) => self.commit(|start, _| (start, None)),
            State::Removing(fate) => {
                let verdict = match fate {
                    Fate::Published => Verdict::Published,
                    Fate::Undecided | Fate::Broken => Verdict::Broken,
                };
                Step::Remove(vec![address.intent_file(), address.verdict_file(verdict)])
            }
        }
    }

    fn commit(&self, record: impl Fn(u64, u64) -> (u64, Option<String>)) -> Step<'_> {
        let offsets = self.spans.iter().map(|(stream, span)| {
            let (offset, intent) = record(span.start, span.end);
            (stream.clone(), GroupOffset { offset, intent })
        });
        Step::Commit(offsets.collect())
    }

    pub fn answer(mut self, answer: Answer) -> Progress<Self, (Address, Fate, u64)> {
        self.state = match (self.state, answer) {
            (State::Sealing, Answer::Sealed(contents)) if contents.is_empty() => {
                State::Moving(Fate::Published)
            }
            (State::Sealing, Answer::Sealed(contents)) => {
                self.owns_files = true;
                let streams = self.spans.clone();
                State::Storing(SharedIntent { streams, contents })
            }
            (State::Storing(intent), Answer::Done) => State::Deciding(intent.contents),
            (State::Deciding(contents), Answer::Done) => State::Announcing(contents),
            (State::Announcing(contents), Answer::Done) => {
                self.name = announced(&self.name);
                State::Publishing(contents)
            }

            (State::Loading, Answer::Loaded(Some(intent))) => {
                for (stream, span) in &mut self.spans {
                    span.end = intent.streams.get(stream).map_or(span.start, |it| it.end);
                }
                self.extent = extent(&self.spans);
                let is_marked = false;
                State::Comparing { intent, is_marked }
            }
            (State::Loading, Answer::Loaded(None)) => Verdict::Broken.into(),
            (State::Comparing { intent, is_marked }, Answer::Fetched(offsets)) => {
                match self.address.evidence(&intent.streams, &offsets) {
                    Evidence::Lacking => State::Consulting(None),
                    Evidence::Fragile if !is_marked => State::Marking(intent),
                    Evidence::Fragile | Evidence::Lasting => {
                        State::Consulting(Some(intent.contents))
                    }
                }
            }
            (State::Marking(intent), Answer::Done) => {
                let is_marked = true;
                State::Comparing { intent, is_marked }
            }
            (State::Consulting(_) | State::Verifying, Answer::Consulted(Some(verdict))) => {
                verdict.into()
            }
            (State::Consulting(decided), Answer::Consulted(None)) => {
                decided.map_or(State::Searching, State::Publishing)
            }
            (State::Searching, Answer::Marked(false)) => State::Moving(Fate::Undecided),
            // Another heir may have looked before the mark was there, and be reading again.
            (State::Searching, Answer::Marked(true)) => State::Recording(Verdict::Broken),

            (State::Publishing(_), Answer::Published(Verdict::Published)) => State::Verifying,
            (State::Publishing(_), Answer::Published(verdict)) => State::Recording(verdict),
            (State::Verifying, Answer::Consulted(None)) => State::Recording(Verdict::Published),
            (State::Recording(verdict), Answer::Done) => verdict.into(),
            (State::Confirming, Answer::Done) => State::Moving(Fate::Broken),
            (State::Moving(fate), Answer::Done) if self.owns_files => State::Removing(fate),
            (State::Moving(fate) | State::Removing(fate), Answer::Done) => {
                return Progress::Ended((self.address, fate, self.extent));
            }
            (state, answer) => unreachable!("{answer:?} does not answer {state:?}"),
        };
        Progress::Next(self)
    }
}

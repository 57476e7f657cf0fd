//! An agent that drives the real [`Protocol`], one call to the outside at each turn.

use std::collections::BTreeMap;

use flumewasm_channel::direct::{
    Answer, Contents, Fate, Notice, Protocol, Step, Verdict, notes_file,
};
use flumewasm_event::{Committed, GroupOffset, GroupOffsets};

use crate::destination::{PLACES, TABLE};
use crate::fleet::World;
use crate::group::{Member, RECORDS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// For good, with all that the agent had.
    Crash,
    /// Until some time after the group has expelled it. It then goes on unawares for a while.
    Freeze,
    /// The call has its effect, and the agent does not hear so.
    LostReply,
    /// The call has no effect now. A commit arrives later.
    LostRequest,
    /// Only some of a commit's streams take it. The agent often dies before it can try again.
    PartialCommit,
    /// The group asks for a stream, and the agent gives it up without finishing anything.
    Revocation,
    FileVanishes,
    IntentVanishes,
    /// One stream's topic is deleted and created again, and its reader is expelled or dies.
    TopicRecreated,
}

impl Fault {
    /// Those that must cost nothing.
    pub const ALL: [Self; 6] = [
        Self::Crash,
        Self::Freeze,
        Self::LostReply,
        Self::LostRequest,
        Self::PartialCommit,
        Self::Revocation,
    ];
}

/// The calls that the protocol needs against those faults.
pub const STEPS: [&str; 16] = [
    "seal", "store", "decide", "publish", "record", "move", "remove", "inherit", "load", "compare",
    "consult", "list", "confirm", "adopt", "check", "discard",
];

/// The calls that matter only when a topic is deleted.
pub const STEPS_FOR_DELETION: [&str; 3] = ["announce", "mark", "search"];

/// What can be left out, to show that it is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    /// The call is not made, and is answered as if all were well.
    Step(&'static str),
    /// A table looks at its counter before it takes a part.
    Counter,
    /// An agent that is expelled drops its work before it rejoins.
    DropWhenExpelled,
    /// An agent whose commit is unanswered leaves the group.
    LeaveWhenInDoubt,
}

impl Safeguard {
    pub const ALL: [Self; STEPS.len() + 3] = {
        let mut all = [Self::Counter; STEPS.len() + 3];
        (all[1], all[2]) = (Self::DropWhenExpelled, Self::LeaveWhenInDoubt);
        let mut index = 0;
        while index < STEPS.len() {
            all[3 + index] = Self::Step(STEPS[index]);
            index += 1;
        }
        all
    };
}

/// All that ends with a term.
#[derive(Default)]
struct Work {
    protocol: Protocol,
    /// The streams that the agent believes to be its own, and is yet to claim.
    gained: Vec<String>,
    may_claim: bool,
    /// The next offset of each claimed stream.
    next: BTreeMap<String, u64>,
    open_files: BTreeMap<usize, u64>,
    letters: String,
    /// How many parts of the current intent have an outcome, and whether any has failed.
    published: (usize, bool),
    is_sweep_due: bool,
    /// Whether the task under way inherits streams.
    is_inheriting: bool,
    /// Whether the last call was one that comes before a comparison, or before an announcement.
    has_loaded: bool,
    has_decided: bool,
}

pub struct Agent {
    pub member: Member,
    work: Work,
}

impl Agent {
    pub fn join(world: &mut World) -> Self {
        Self {
            member: world.group.join(),
            work: Work::default(),
        }
    }

    /// Ends the term. Its open files are removed, but not the sealed ones.
    pub fn release(&mut self, world: &mut World) {
        for id in std::mem::take(&mut self.work).open_files.values() {
            world.destination.files.remove(id);
        }
    }

    fn rejoin(&mut self, world: &mut World) {
        world.group.expel(self.member);
        self.member = world.group.join();
    }

    /// Hears from the group.
    pub fn poll(&mut self, world: &mut World) {
        if !world.group.members.contains(&self.member) {
            if !world.omits(Safeguard::DropWhenExpelled) {
                self.release(world);
            }
            self.rejoin(world);
        }
        let work = &mut self.work;
        if !work.protocol.is_busy() && !work.may_claim {
            work.gained = world.group.streams_of(self.member);
            work.gained.retain(|it| !work.next.contains_key(it));
        }
    }

    pub fn is_done(&self, world: &World) -> bool {
        let work = &self.work;
        world.group.members.contains(&self.member)
            && world.group.streams_of(self.member).len() == work.next.len()
            && work.next.values().all(|&next| next == RECORDS)
            && !(work.protocol.is_busy() || work.protocol.has_uncommitted() || work.is_sweep_due)
    }

    /// The name of the call that its next turn makes.
    pub fn next_call(&self) -> &'static str {
        let (work, protocol) = (&self.work, &self.work.protocol);
        match protocol.step() {
            None => "read",
            Some(Step::Seal) => "seal",
            Some(Step::Store(..)) => "store",
            Some(Step::Load(_)) => "load",
            Some(Step::Fetch(_)) if protocol.is_sweeping() => "check",
            Some(Step::Fetch(_)) if work.has_loaded => "compare",
            Some(Step::Fetch(_)) => "inherit",
            Some(Step::Commit(_)) if protocol.is_sweeping() => "confirm",
            Some(Step::Commit(offsets)) => match offsets.into_values().find_map(|it| it.intent) {
                Some(name) if name.starts_with("decided") && work.has_decided => "announce",
                Some(_) => "decide",
                None => "move",
            },
            Some(Step::Mark(_)) => "mark",
            Some(Step::FindMark(_)) => "search",
            Some(Step::Publish(..)) => "publish",
            Some(Step::Record(..)) => "record",
            Some(Step::Consult(_)) => "consult",
            Some(Step::List) => "list",
            Some(Step::Adopt { .. }) => "adopt",
            Some(Step::Discard(_)) => "discard",
            Some(Step::Remove(_)) => "remove",
        }
    }

    pub fn take_turn(&mut self, world: &mut World, fault: Option<Fault>) {
        let (protocol, call) = (self.work.protocol.clone(), self.next_call());
        let Some(step) = protocol.step() else {
            return self.begin_something(world);
        };
        let answer = match step {
            _ if world.omits(Safeguard::Step(call)) => Some(self.pretend(&step, world)),
            Step::Commit(offsets) => Some(Answer::Committed(self.commit(offsets, world, fault))),
            _ if fault == Some(Fault::LostRequest) => None,
            // A sink that fails while it seals has lost its events.
            Step::Seal if fault == Some(Fault::LostReply) => return self.release(world),
            step => (self.perform(step, world)).filter(|_| fault != Some(Fault::LostReply)),
        };
        let Some(answer) = answer else {
            return self.work.protocol.put_off_sweep();
        };
        self.work.has_loaded = call == "mark" || matches!(answer, Answer::Loaded(Some(_)));
        if !matches!(answer, Answer::Committed(Committed::Refused)) {
            self.work.has_decided = call == "decide";
        }
        if let Some(notice) = self.work.protocol.answer(answer) {
            self.heed(notice, world);
        }
    }

    fn heed(&mut self, notice: Notice, world: &mut World) {
        match notice {
            Notice::Inherited => (self.work.may_claim, self.work.is_inheriting) = (true, false),
            Notice::MayDouble(_, offsets) => world.possibly_doubled += offsets,
            Notice::Committed(_, Fate::Broken, _) => self.release(world),
            Notice::Finished(..) | Notice::Committed(..) => {}
            Notice::Swept(is_complete) => self.work.is_sweep_due = !is_complete,
            Notice::InDoubt if world.omits(Safeguard::LeaveWhenInDoubt) => {}
            Notice::InDoubt => {
                self.release(world);
                self.rejoin(world);
            }
        }
    }

    fn begin_something(&mut self, world: &mut World) {
        let work = &mut self.work;
        let unread = work.next.iter().filter(|(_, next)| **next < RECORDS);
        let unread = Vec::from_iter(unread.map(|(stream, _)| stream.clone()));
        if work.may_claim {
            self.claim(world);
        } else if !work.gained.is_empty() {
            work.is_inheriting = true;
            work.protocol.inherit(work.gained.clone());
        } else if work.is_sweep_due && world.dice.bool() {
            work.protocol.sweep();
        } else if work.protocol.has_uncommitted() && (unread.is_empty() || world.dice.u8(..4) == 0)
        {
            work.protocol.cut();
        } else if let Some(stream) = world.dice.choice(unread) {
            self.read(&stream, world);
        }
    }

    fn claim(&mut self, world: &mut World) {
        let work = &mut self.work;
        let start = |stream: String| {
            let offset = world.group.offsets.get(&stream).map_or(0, |it| it.offset);
            (
                stream,
                GroupOffset {
                    offset,
                    intent: None,
                },
            )
        };
        let starts: GroupOffsets = work.gained.drain(..).map(start).collect();
        work.may_claim = false;
        if !world.group.commit(self.member, starts.clone()) {
            return;
        }
        for (stream, GroupOffset { offset, .. }) in starts {
            (work.protocol).claim(&stream, stream.replace('/', ""), offset);
            work.next.insert(stream, offset);
        }
        if work.protocol.term().is_none() {
            world.terms += 1;
            (work.protocol).begin_term(&world.terms.to_string(), "shelf".into());
        }
        work.is_sweep_due = true;
    }

    /// Its plugin sends a record anywhere, or makes a dead letter of it, by the dice.
    fn read(&mut self, stream: &str, world: &mut World) {
        let (work, destination) = (&mut self.work, &mut world.destination);
        let next = work.next.get_mut(stream).unwrap();
        let event = world.group.record(stream, *next);
        *next += 1;
        work.protocol.read(stream, *next);
        let place = world.dice.usize(..=PLACES);
        if place == PLACES {
            return work.letters.push_str(&(event + "\n"));
        }
        let term = &work.protocol.term().unwrap().name;
        destination.shelf.insert(notes_file(term, 1), None);
        let id = work.open_files.entry(place);
        let id = id.or_insert_with(|| destination.create(term, place));
        if let Some(file) = destination.files.get_mut(id) {
            file.events.push(event);
        }
    }

    fn commit(&self, offsets: GroupOffsets, world: &mut World, fault: Option<Fault>) -> Committed {
        let (group, dice) = (&mut world.group, &mut world.dice);
        match fault {
            Some(Fault::LostRequest) => {
                group.delayed.push((self.member, offsets));
                Committed::Unanswered
            }
            Some(Fault::LostReply) => {
                group.commit(self.member, offsets);
                Committed::Unanswered
            }
            Some(Fault::PartialCommit) => {
                let some = offsets.into_iter().filter(|_| dice.bool());
                group.commit(self.member, some.collect());
                Committed::Refused
            }
            _ if group.commit(self.member, offsets) => Committed::Accepted,
            _ => Committed::Refused,
        }
    }

    /// `None` if the step needs another turn.
    fn perform(&mut self, step: Step<'_>, world: &mut World) -> Option<Answer> {
        let counts = !world.omits(Safeguard::Counter);
        let (work, destination) = (&mut self.work, &mut world.destination);
        match step {
            Step::Seal => return self.seal(world),
            Step::Store(address, intent) => {
                (destination.shelf).insert(address.intent_file(), Some(intent.clone()));
                (intent.contents.parts.iter()).for_each(|part| destination.trace(part));
            }
            Step::Load(address) => {
                let file = destination.shelf.get(&address.intent_file());
                return Some(Answer::Loaded(file.cloned().flatten()));
            }
            Step::Fetch(streams) => return Some(Answer::Fetched(world.group.fetch(&streams))),
            Step::Commit(_) => unreachable!("a commit has faults of its own"),
            Step::Publish(address, contents) => {
                let (done, is_broken) = &mut work.published;
                if let Some(part) = contents.parts.get(*done) {
                    *is_broken |= !destination.publish(part, counts);
                    *done += 1;
                    return None;
                }
                (destination.letters).insert(address.name.clone(), contents.letters.clone());
                let (_, is_broken) = std::mem::take(&mut work.published);
                let verdict = [Verdict::Published, Verdict::Broken][usize::from(is_broken)];
                return Some(Answer::Published(verdict));
            }
            Step::Mark(address) => {
                destination.shelf.insert(address.mark_file(), None);
            }
            Step::FindMark(address) => {
                let is_there = destination.shelf.contains_key(&address.mark_file());
                return Some(Answer::Marked(is_there));
            }
            Step::Record(address, verdict) => {
                (destination.shelf).insert(address.verdict_file(verdict), None);
            }
            Step::Consult(address) => {
                let is_there =
                    |it: &Verdict| destination.shelf.contains_key(&address.verdict_file(*it));
                let verdicts = [Verdict::Published, Verdict::Broken];
                return Some(Answer::Consulted(verdicts.into_iter().find(is_there)));
            }
            Step::List => return Some(Answer::Listed(destination.shelf.keys().cloned().collect())),
            Step::Adopt { term, files } => {
                destination.sweep(term);
                destination.shelf.retain(|file, _| !files.contains(file));
            }
            Step::Discard(parts) => parts.iter().for_each(|part| destination.discard(part)),
            Step::Remove(files) => destination.shelf.retain(|file, _| !files.contains(file)),
        }
        Some(Answer::Done)
    }

    fn seal(&mut self, world: &mut World) -> Option<Answer> {
        // As in the agent, a topic that is created again has a counter of its own.
        let anchor = &self.work.protocol.term().unwrap().anchor;
        let anchor = world.group.record(anchor, 0);
        let seal = |(&place, &id)| {
            let counter = (place == TABLE).then_some(anchor.as_str());
            world.destination.seal(id, counter)
        };
        let Some(parts) = self.work.open_files.iter().map(seal).collect() else {
            self.release(world);
            return None;
        };
        self.work.open_files.clear();
        let letters = std::mem::take(&mut self.work.letters);
        Some(Answer::Sealed(Contents { parts, letters }))
    }

    /// What a protocol without this step would go on with.
    fn pretend(&self, step: &Step<'_>, world: &World) -> Answer {
        match step {
            Step::Seal => Answer::Sealed(Contents::default()),
            Step::Load(_) => Answer::Loaded(None),
            Step::Fetch(streams) if self.work.has_loaded && self.work.is_inheriting => {
                let own = world.group.fetch(&self.work.gained).into_values();
                let named = own.into_iter().find(|it| it.intent.is_some());
                let bears = |stream: &String| Some((stream.clone(), named.clone()?));
                Answer::Fetched(streams.iter().filter_map(bears).collect())
            }
            Step::Fetch(_) => Answer::Fetched(GroupOffsets::new()),
            Step::Commit(_) => Answer::Committed(Committed::Accepted),
            Step::Publish(..) => Answer::Published(Verdict::Published),
            Step::Consult(_) => Answer::Consulted(None),
            Step::FindMark(_) => Answer::Marked(false),
            Step::List => Answer::Listed(Vec::new()),
            _ => Answer::Done,
        }
    }
}

//! A model of an agent, whose source and sinks take random turns on a log. `World` remembers what
//! was acknowledged and published, and checks that each event arrived once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use flumewasm_channel::{
    Damage, Evictor, Log, Members, Reader, Record, Release, Stage, Storage, Writer,
};
use flumewasm_event::{EventSet, Letter, Position, Sealed};

use crate::helpers::{self, SOURCE};
use crate::simulated::SimulatedDisk;

const EVENTS: u64 = 48;

/// How often each of the steps that add no event is taken. Every call to the disk costs a run.
const RARELY: u8 = 4;

/// `all` gets every event that the source passes on, and `even` the even ones.
const CHANNELS: [&str; 2] = ["all", "even"];

fn is_dropped(number: u64) -> bool {
    number % 11 == 5
}

fn is_refused(number: u64) -> bool {
    number % 7 == 3 && !is_dropped(number)
}

/// A sink often has to give such an event back.
fn is_awkward(number: u64) -> bool {
    number % 9 == 2
}

/// What an agent does only now and then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    CopyForward,
    EvictFromUnderAnIntent,
    LoadPositionsCheckpoint,
    LoadNotesCheckpoint,
}

impl Step {
    pub const ALL: [Self; 4] = [
        Self::CopyForward,
        Self::EvictFromUnderAnIntent,
        Self::LoadPositionsCheckpoint,
        Self::LoadNotesCheckpoint,
    ];
}

/// What outlives a crash.
pub struct World {
    storage: Storage,
    rng: Rng,
    /// The source told upstream that all below this is stored.
    acknowledged: u64,
    /// By name: its channel, its events, and whether it is published once that is decided.
    files: Vec<(&'static str, Vec<u64>, Option<bool>)>,
    /// The values that each note may have, which are several if writing it failed.
    notes: BTreeMap<String, Vec<Option<Vec<u8>>>>,
    pub steps: BTreeSet<Step>,
    /// By kind of turn, how many of the rare ones were taken.
    rare_turns: BTreeMap<u8, u8>,
    /// The event behind each number that a sink was given.
    numbering: BTreeMap<u64, u64>,
    /// Promises that were broken on the way.
    broken: Vec<String>,
}

struct Agent<'a> {
    world: &'a mut World,
    log: Arc<Log>,
    /// With the next number to read.
    source: Option<(Writer, u64)>,
    /// By channel, the events in its open file.
    held: [(EventSet, Vec<u64>); 2],
    /// Its sinks take all that waits, and nothing of theirs fails.
    is_lucky: bool,
}

impl World {
    pub fn new(seed: u64, storage: Storage) -> Self {
        Self {
            storage,
            rng: Rng::with_seed(seed),
            acknowledged: 0,
            files: Vec::new(),
            notes: BTreeMap::new(),
            steps: BTreeSet::new(),
            rare_turns: BTreeMap::new(),
            numbering: BTreeMap::new(),
            broken: Vec::new(),
        }
    }

    /// Runs agents, with a clean restart now and then, until all is published or the process dies.
    pub fn live(&mut self, disk: &SimulatedDisk) {
        disk.machine().room = Some(1 << 30);
        for _ in 0..100 {
            if disk.machine().is_dead() || self.run_agent(disk).unwrap_or(false) {
                return;
            }
        }
        self.broken.push("the agent never finishes".into());
    }

    fn run_agent(&mut self, disk: &SimulatedDisk) -> Result<bool> {
        let checkpoints = [
            ("positions", Step::LoadPositionsCheckpoint),
            ("notes", Step::LoadNotesCheckpoint),
        ];
        for (store, step) in checkpoints {
            (self.steps).extend(disk.machine().sizes(store).first().map(|_| step));
        }
        let (log, damage) = Log::open(Arc::new(disk.clone()), Path::new("log"), helpers::SMALL)?;
        let alarms = damage
            .iter()
            .filter(|d| !matches!(d, Damage::TornTail { .. }));
        self.broken.extend(alarms.map(Damage::to_string));
        let mut agent = Agent {
            world: self,
            log: log.clone(),
            source: None,
            held: Default::default(),
            is_lucky: false,
        };
        agent.check_stores();
        for _ in 0..40 {
            // After a fault the agent carries on, as the runners do.
            let _ = agent.take_a_turn();
            ensure!(!disk.machine().is_dead());
            if is_finished(&log) {
                break;
            }
        }
        // Without this, runs would be long: a restart drops what is in memory, and the last few
        // events would take many turns.
        if agent.world.storage == Storage::InMemory || agent.has_read_all() {
            let _ = agent.catch_up();
        }
        // Leaves a record that only closing syncs.
        let _ = agent.read();
        log.close()?;
        Ok(is_finished(&log))
    }

    /// Exactly once from disk, and at least once from memory.
    pub fn verdict(self) -> Result<(), String> {
        if let Some(promise) = self.broken.first() {
            return Err(promise.clone());
        }
        for (channel, step) in CHANNELS.into_iter().zip([1, 2]) {
            let files = self
                .files
                .iter()
                .filter(|it| it.0 == channel && it.2 == Some(true));
            let mut published: Vec<u64> = files.flat_map(|file| file.1.clone()).collect();
            published.sort_unstable();
            if self.storage == Storage::InMemory {
                published.dedup();
            }
            let expected = (0..EVENTS).step_by(step).filter(|&n| !is_dropped(n));
            if !published.iter().copied().eq(expected) {
                return Err(format!("`{channel}` published {published:?}"));
            }
        }
        Ok(())
    }
}

fn is_finished(log: &Log) -> bool {
    let stored = log.positions(SOURCE);
    stored.get("input").is_some_and(|at| at.offset == EVENTS)
        && log.letter_totals().0 == 0
        && CHANNELS.iter().all(|name| log.stats(name).waiting == 0)
}

fn routes(numbers: &[u64]) -> Vec<(&'static str, Members)> {
    let even = (0..)
        .zip(numbers)
        .filter(|(_, n)| *n % 2 == 0)
        .map(|(index, _)| index);
    let mut routes = vec![
        ("all", Members::All),
        ("even", Members::Some(even.collect())),
    ];
    routes.retain(|(_, members)| *members != Members::Some(Vec::new()));
    routes
}

impl Agent<'_> {
    fn take_a_turn(&mut self) -> Result<()> {
        let channel = self.world.rng.usize(..2);
        let turn = self.world.rng.u8(..17);
        let has_intent = || !self.reader(channel).intents().is_empty();
        if turn == 5 && !has_intent() {
            return Ok(());
        }
        if let 5..8 = turn {
            let taken = self.world.rare_turns.entry(turn).or_default();
            if *taken == RARELY {
                return Ok(());
            }
            *taken += 1;
        }
        match turn {
            0..3 => self.read(),
            3 => self.log.sync(),
            4 => self.replay(),
            5 => self.evict(channel),
            6 => self.compact(),
            7 => self.note(),
            8..13 => self.write(channel),
            _ => self.publish(channel),
        }
    }

    fn has_read_all(&self) -> bool {
        self.source
            .as_ref()
            .is_some_and(|(_, next)| *next == EVENTS)
    }

    /// Replays and publishes with no further mishap.
    fn catch_up(&mut self) -> Result<()> {
        self.is_lucky = true;
        self.replay()?;
        for channel in [0, 1] {
            self.write(channel)?;
            self.publish(channel)?;
        }
        Ok(())
    }

    fn read(&mut self) -> Result<()> {
        let world = &mut *self.world;
        let (writer, from) = self.source.take().unwrap_or_else(|| {
            let writer = Writer::new(&self.log, SOURCE);
            let from = helpers::resumes_at(&writer);
            // Upstream has thrown away what was acknowledged.
            (writer, from.max(world.acknowledged))
        });
        let to = EVENTS.min(from + world.rng.u64(1..8));
        if from < to {
            let kept = (from..to).filter(|&n| !is_dropped(n));
            let (refused, passed): (Vec<u64>, Vec<u64>) = kept.partition(|&n| is_refused(n));
            let refused = helpers::batch_of(refused);
            let letter = |event| (Stage::Source(SOURCE.into()), Letter::new(event, "refused"));
            let mut positions = helpers::position_at(to).to_vec();
            if from == 0 {
                let identity = "never changes ".repeat(20);
                positions.push((
                    "idle".into(),
                    Some(Position {
                        offset: 0,
                        identity,
                    }),
                ));
            }
            let record = Record {
                batch: &helpers::batch_of(passed.clone()),
                routes: &routes(&passed),
                letters: refused.iter().map(letter).collect(),
                positions: &positions,
                retire: EventSet::new(),
            };
            let ticket = writer.append(record, world.storage)?;
            if world.rng.u8(..3) == 0 {
                writer.await_stored(ticket)?;
            }
            if writer.settled() >= ticket {
                world.acknowledged = to;
            }
        }
        // Without events to release, nothing else would store a memory channel's last position.
        if to == EVENTS && world.storage == Storage::InMemory {
            writer.settle(&[], Duration::ZERO);
        }
        self.source = Some((writer, to));
        Ok(())
    }

    fn replay(&mut self) -> Result<()> {
        let writer = Writer::new(&self.log, SOURCE);
        let (in_doubt, mut letters) = (self.log.letters_in_doubt(), Vec::new());
        let damage = self.log.visit_letters(&mut |some| {
            letters.extend(some);
            Ok(())
        })?;
        (self.world.broken).extend(damage.iter().map(Damage::to_string));
        letters.retain(|letter| !in_doubt.contains(letter.number));
        for letters in letters.chunk_by(|a, b| a.stage == b.stage) {
            let numbers = letters.iter().map(|it| helpers::number_in(&it.letter.body));
            let numbers = Vec::from_iter(numbers);
            let record = Record {
                batch: &helpers::batch_of(numbers.clone()),
                routes: &match &letters[0].stage {
                    Stage::Channel(channel) => vec![(channel.as_str(), Members::All)],
                    _ => routes(&numbers),
                },
                letters: Vec::new(),
                positions: &[],
                retire: letters.iter().map(|letter| letter.number).collect(),
            };
            writer.await_stored(writer.append(record, Storage::OnDisk)?)?;
        }
        Ok(())
    }

    fn reader(&self, channel: usize) -> Reader {
        Reader::new(&self.log, CHANNELS[channel], CHANNELS[channel])
    }

    fn write(&mut self, channel: usize) -> Result<()> {
        let (reader, world) = (self.reader(channel), &mut *self.world);
        let batches = if self.is_lucky {
            u8::MAX
        } else {
            world.rng.u8(1..4)
        };
        for _ in 0..batches {
            let Some(taken) = helpers::take(&reader)? else {
                break;
            };
            for (number, event) in taken.iter() {
                let event = helpers::number_in(event.body());
                let earlier = world.numbering.insert(number, event);
                if world.storage == Storage::OnDisk && earlier.is_some_and(|e| e != event) {
                    world.broken.push(format!("number {number} was used twice"));
                }
                if is_awkward(event) && !self.is_lucky && world.rng.bool() {
                    reader.give_back(EventSet::from([number]), Some(Instant::now()));
                } else {
                    self.held[channel].0.insert(number);
                    self.held[channel].1.push(event);
                }
            }
        }
        Ok(())
    }

    fn publish(&mut self, channel: usize) -> Result<()> {
        let (reader, world) = (self.reader(channel), &mut *self.world);
        let (events, numbers) = std::mem::take(&mut self.held[channel]);
        if !events.is_empty() {
            let sealed = [Sealed {
                intent: world.files.len().to_le_bytes().into(),
                events: events.clone(),
            }];
            world.files.push((CHANNELS[channel], numbers, None));
            (reader.record_intents(sealed.into()))
                .inspect_err(|_| reader.give_back(events, None))?;
        }
        for intent in reader.intents() {
            let file = &mut world.files[usize::from_le_bytes(intent.bytes.try_into().unwrap())];
            let is_published = *file.2.get_or_insert(self.is_lucky || world.rng.u8(..5) > 0);
            // The sink does not always learn the outcome.
            if !self.is_lucky && world.rng.u8(..3) == 0 {
                continue;
            }
            let mut release = Release::default();
            release.resolved.push(intent.id);
            if is_published {
                release.delivered = intent.events.clone();
            }
            reader.release(&release)?;
            reader.give_back(intent.events, None);
        }
        Ok(())
    }

    fn evict(&mut self, channel: usize) -> Result<()> {
        let evictor = Evictor::new(&self.log, CHANNELS[channel]);
        let reserved = self.reader(channel).intents().into_iter();
        let mut chosen = EventSet::from_iter(reserved.filter_map(|it| it.events.min()));
        chosen.extend(evictor.waiting().into_iter().step_by(3).take(2));
        if evictor.evict(chosen, Duration::ZERO)?.in_doubt > 0 {
            self.world.steps.insert(Step::EvictFromUnderAnIntent);
        }
        Ok(())
    }

    fn compact(&mut self) -> Result<()> {
        let waits = |channel| self.log.stats(channel).bytes;
        let before = CHANNELS.map(waits);
        helpers::run_short_of_disk(&self.log);
        if self.log.compact()? && CHANNELS.map(waits) != before {
            self.world.steps.insert(Step::CopyForward);
        }
        Ok(())
    }

    fn note(&mut self) -> Result<()> {
        let (reader, world) = (self.reader(0), &mut *self.world);
        let key = world.rng.u8(..3).to_string();
        let value = (world.rng.u8(..4) > 0).then(|| vec![world.rng.u8(..); 270]);
        let possible = world.notes.entry(key.clone()).or_insert(vec![None]);
        possible.push(value.clone());
        reader.note(vec![(key, value.clone())])?;
        *possible = vec![value];
        Ok(())
    }

    /// Checks the stores of a log that has just been opened.
    fn check_stores(&mut self) {
        let (notes, positions) = (self.reader(0).notes(), self.log.positions(SOURCE));
        let world = &mut *self.world;
        for (key, possible) in &world.notes {
            if !possible.contains(&notes.get(key).cloned()) {
                world.broken.push(format!("note {key} is wrong"));
            }
        }
        if positions.contains_key("input") != positions.contains_key("idle") {
            world.broken.push(format!("positions are {positions:?}"));
        }
    }
}

//! Sends dead letters through the pipeline once more.
//!
//! A letter's events are queued by the record that removes it, so a crash neither loses nor
//! doubles it. One that fails again becomes a new letter, which the same request does not name.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use flumewasm_channel::{Log, Members, Record, Stage, Storage, StoredLetter, Writer};
use flumewasm_event::limits::{BATCH_BYTES, MAX_EVENT_BYTES};
use flumewasm_event::{
    Batch, EventSet, Letter, LetterDecoder, Origin, Reading, RecordParts, Scope, dead_letters,
};
use flumewasm_sandbox::settings::Interceptor;
use flumewasm_sandbox::{Chain, ChainOptions, Sandbox, UnknownSettings};
use serde::{Deserialize, Serialize};

use crate::admission::ChannelHandle;
use crate::data_dir::DataDir;
use crate::pipeline::Replays;
use crate::running::Running;
use crate::store::Store;
use crate::withdrawal::spare_replayed;

const QUEUED: &str = "replays.v1.json";

/// How long a replay waits for room in a channel.
const TIMEOUT: Duration = Duration::from_secs(5);

const IN_DOUBT: &str = "a sink's unresolved intent may yet publish their events; replay them once \
                        that sink works again";

/// By source, what decodes its input again during one replay.
type Decoders = BTreeMap<String, Box<dyn LetterDecoder>>;

/// Dead letters: by log name, inclusive runs of numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection(BTreeMap<String, Vec<(u64, u64)>>);

impl Selection {
    /// Adds a letter, best in ascending order.
    pub fn insert(&mut self, log: &str, number: u64) {
        let runs = self.0.entry(log.to_owned()).or_default();
        match runs.last_mut() {
            Some((_, last)) if last.checked_add(1) == Some(number) => *last = number,
            _ => runs.push((number, number)),
        }
    }

    pub fn count(&self) -> u64 {
        self.0
            .values()
            .flatten()
            .map(|(first, last)| last - first + 1)
            .sum()
    }

    /// The selected letters that still exist, with their logs.
    pub(crate) fn live_in(&self, store: &Store) -> Vec<(Arc<Log>, EventSet)> {
        let live = |(name, runs): (&String, &Vec<(u64, u64)>)| {
            let (log, mut numbers) = (store.log(name)?.clone(), EventSet::new());
            for &(first, last) in runs {
                numbers.insert_range(first..=last);
            }
            let live = numbers & log.letter_numbers();
            Some((log, live))
        };
        self.0.iter().filter_map(live).collect()
    }

    /// Removes them for good, and returns how many there were.
    pub fn purge(&self, store: &Store) -> anyhow::Result<u64> {
        let purge = |(log, numbers): (Arc<Log>, EventSet)| {
            log.purge_letters(numbers.clone()).map(|()| numbers.len())
        };
        self.live_in(store).into_iter().map(purge).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    pub letters: Selection,
    /// A plugin that repairs each letter before it is replayed.
    pub repair: Option<Interceptor>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Replayed {
    pub replayed: u64,
    /// Of those, how many a plugin or a limit refused again. A sink may yet refuse more.
    pub refused_again: u64,
    /// How many stay as they were, by reason.
    pub left: BTreeMap<String, u64>,
}

impl std::fmt::Display for Replayed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "replayed {}", dead_letters(self.replayed))?;
        if self.refused_again > 0 {
            write!(f, ", of which {} failed again", self.refused_again)?;
        }
        self.left
            .iter()
            .try_for_each(|(why, count)| write!(f, "; left {count}: {why}"))
    }
}

impl Replay {
    /// Has the agent do this at its next start.
    pub fn queue(&self, dir: &DataDir) -> anyhow::Result<()> {
        dir.ensure_ours()?;
        let mut queued = Self::queued(dir)?;
        queued.push(self.clone());
        dir.save(QUEUED, &queued)
    }

    pub(crate) fn queued(dir: &DataDir) -> anyhow::Result<Vec<Self>> {
        let path = dir.path().join(QUEUED);
        let cannot = || {
            format!(
                "cannot read {}; delete it and ask for the replay again",
                path.display()
            )
        };
        match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            bytes => serde_json::from_slice(&bytes.with_context(cannot)?).with_context(cannot),
        }
    }

    pub(crate) fn forget_queued(dir: &DataDir) {
        let _ = std::fs::remove_file(dir.path().join(QUEUED));
    }

    pub(crate) fn run(&self, running: &Running, sandbox: &Sandbox) -> anyhow::Result<Replayed> {
        let options = ChainOptions {
            max_event_size: MAX_EVENT_BYTES,
            unknown_settings: UnknownSettings::Refuse,
        };
        let repair = sandbox.chain("replay", self.repair.as_slice(), options);
        let mut repair = repair.map_err(|problem| anyhow!("{}", problem.message))?;
        let (mut outcome, mut decoders) = (Replayed::default(), Decoders::new());
        // Once one part of a stage is refused, the rest are skipped. Each would wait and then be
        // refused too.
        let mut refusals: Vec<(Stage, String)> = Vec::new();
        for (log, numbers) in self.letters.live_in(&running.store) {
            let in_doubt = log.letters_in_doubt() & &numbers;
            if !in_doubt.is_empty() {
                *outcome.left.entry(IN_DOUBT.into()).or_default() += in_doubt.len();
            }
            let numbers = numbers - in_doubt;
            let damage = log.visit_letters(&mut |mut letters| {
                letters.retain(|letter| numbers.contains(letter.number));
                for part in letters
                    .chunk_by(|a, b| a.stage == b.stage)
                    .flat_map(batches)
                {
                    let stopping = running.agent_context.stop.is_raised();
                    ensure!(!stopping, "the agent is stopping, having {outcome}");
                    let (stage, count) = (&part[0].stage, part.len() as u64);
                    let replayed = match refusals.iter().find(|(refused, _)| refused == stage) {
                        Some((_, why)) => Err(why.clone()),
                        None => self
                            .replay(part, &log, running, &mut repair, &mut decoders)
                            .map_err(|why| format!("{why:#}"))
                            .inspect_err(|why| refusals.push((stage.clone(), why.clone()))),
                    };
                    match replayed {
                        Ok(refused_again) => {
                            outcome.replayed += count;
                            outcome.refused_again += refused_again;
                        }
                        Err(why) => *outcome.left.entry(why).or_default() += count,
                    }
                }
                Ok(())
            })?;
            damage.iter().for_each(|found| tracing::error!("{found}"));
        }
        Ok(outcome)
    }

    /// Replays letters of one stage, and returns how many were refused again.
    fn replay(
        &self,
        letters: &[StoredLetter],
        home: &Arc<Log>,
        running: &Running,
        repair: &mut Chain,
        decoders: &mut Decoders,
    ) -> anyhow::Result<u64> {
        let (stage, snapshot) = (&letters[0].stage, &running.snapshot);
        let (original, mut undecoded) = match stage {
            Stage::Input(source) => self.decode(batch_of(letters), source, running, decoders)?,
            _ => (batch_of(letters), Vec::new()),
        };
        let repaired = repair
            .run(&original, None)
            .map_err(|paused| anyhow!("{paused}"))?;
        let batch = repaired.batch.unwrap_or(original);
        let stage_of = |letter: &Letter| {
            let is_same = |it: &Letter| (it.offset, &it.stream) == (letter.offset, &letter.stream);
            match stage {
                // It is an event now, and must not be decoded twice.
                Stage::Input(source)
                    if decoders.contains_key(source) && !undecoded.iter().any(is_same) =>
                {
                    Stage::Source(source.clone())
                }
                _ => stage.clone(),
            }
        };
        let mut unrepaired: Vec<(Stage, Letter)> = repaired
            .letters
            .into_iter()
            .map(|letter| (stage_of(&letter), letter))
            .collect();
        if self.repair.is_none() {
            unrepaired.extend(undecoded.drain(..).map(|letter| (stage.clone(), letter)));
        }
        let mut refused_again = unrepaired.len() as u64;
        let retire: EventSet = letters.iter().map(|letter| letter.number).collect();
        let retired_by = |log| {
            if Arc::ptr_eq(log, home) {
                retire.clone()
            } else {
                EventSet::new()
            }
        };

        let log = match stage {
            Stage::Input(source) | Stage::Source(source) => {
                let pipeline = snapshot
                    .pipelines
                    .get(source)
                    .with_context(|| format!("source `{source}` is no longer configured"))?;
                refuse_direct(&pipeline.channels[0])?;
                let (writer, reading) = (
                    pipeline.writer(),
                    Reading {
                        batch,
                        ..Reading::default()
                    },
                );
                let replays = Replays {
                    retire: retired_by(&pipeline.channels[0].log),
                    unrepaired,
                };
                let log = &pipeline.channels[0].log;
                let accepted = accepted_offsets(running, log);
                refused_again = spare_replayed(log, &reading.batch, &accepted, || {
                    let (ticket, letters) =
                        pipeline.submit(&writer, &reading, Some(replays), TIMEOUT)?;
                    writer.await_stored(ticket)?;
                    Ok(letters)
                })?;
                log
            }
            Stage::Sink { channel, .. } | Stage::Channel(channel) => {
                let handle = snapshot
                    .channels
                    .get(channel)
                    .with_context(|| format!("channel `{channel}` is no longer configured"))?;
                refuse_direct(handle)?;
                let record = Record {
                    batch: &batch,
                    routes: &[(channel, Members::All)],
                    letters: unrepaired,
                    positions: &[],
                    retire: retired_by(&handle.log),
                };
                let writer = Writer::new(&handle.log, "");
                let accepted = accepted_offsets(running, &handle.log);
                spare_replayed(&handle.log, &batch, &accepted, || {
                    Ok(writer.await_stored(writer.append(record, Storage::OnDisk)?)?)
                })?;
                &handle.log
            }
        };
        // The stage has moved to another log since, so this takes a second record.
        if !Arc::ptr_eq(log, home) {
            home.purge_letters(retire)?;
        }
        Ok(refused_again)
    }

    /// Has a source decode its input again. Returns the events, and the letters that failed again.
    /// If a plugin is to repair those, they are among the events too, as they were.
    fn decode(
        &self,
        input: Batch,
        source: &str,
        running: &Running,
        decoders: &mut Decoders,
    ) -> anyhow::Result<(Batch, Vec<Letter>)> {
        let spec = running.snapshot.topology.sources.get(source);
        let spec = spec.with_context(|| format!("source `{source}` is no longer configured"))?;
        let decoder = match decoders.entry(source.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => match spec.settings.letter_decoder()? {
                Some(decoder) => new.insert(decoder),
                None if self.repair.is_some() => return Ok((input, Vec::new())),
                None => bail!(
                    "the source could not read them whole; name a plugin that repairs them, or purge them"
                ),
            },
        };
        let (mut events, mut failed) = (input.empty_like(), Vec::new());
        for letter in input.iter() {
            ensure!(
                !running.agent_context.stop.is_raised(),
                "the agent is stopping"
            );
            match decoder.decode(letter, spec.max_event_size, &mut events) {
                Ok(()) => {}
                Err(error) if error.scope() == Scope::Event => {
                    failed.push(Letter::new(letter, error.to_string()));
                    if self.repair.is_some() {
                        events.push_event(letter);
                    }
                }
                Err(error) => return Err(error.into_cause()),
            }
        }
        Ok((events, failed))
    }
}

/// For each stream of a log's sources that read in a group, the offset that the group is known to
/// have.
fn accepted_offsets(running: &Running, log: &Log) -> BTreeMap<String, u64> {
    let mut accepted = BTreeMap::new();
    for (name, source) in &running.snapshot.topology.sources {
        if source.settings.profile().commits_to_group {
            for (stream, position) in log.positions(name) {
                let unaccepted = source.settings.unaccepted(&position);
                accepted.insert(stream, unaccepted.map_or(position.offset, |it| it.start));
            }
        }
    }
    accepted
}

/// The letters are from before the channel was direct.
fn refuse_direct(channel: &ChannelHandle) -> anyhow::Result<()> {
    ensure!(
        channel.direct.is_none(),
        "channel `{}` is direct, and takes only what Kafka can give it again; replay them while it has another type",
        channel.name
    );
    Ok(())
}

/// Splits letters into groups of about one batch.
pub(crate) fn batches(mut letters: &[StoredLetter]) -> impl Iterator<Item = &[StoredLetter]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |stored: &&StoredLetter| {
            bytes += stored.letter.size();
            bytes - stored.letter.size() < BATCH_BYTES as u64
        };
        let count = letters.iter().take_while(fits).count();
        letters.split_off(..count).filter(|run| !run.is_empty())
    })
}

fn batch_of(letters: &[StoredLetter]) -> Batch {
    let mut batch = Batch::new();
    for StoredLetter { letter, .. } in letters {
        let stream = batch.stream(&letter.stream);
        letter
            .headers
            .iter()
            .for_each(|(name, value)| batch.add_header(name, value));
        batch.add_record_parts(RecordParts(&letter.record_parts));
        batch.push(
            Origin {
                stream,
                offset: letter.offset,
            },
            &letter.body,
        );
    }
    batch
}

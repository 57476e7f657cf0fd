//! Moves dead letters out of the store and into a channel, each as one event of JSON.
//!
//! - A letter is stored first, with the record that made it. It leaves the store once its event is
//!   on disk, so a crash neither loses nor doubles it.
//! - No letter is ever made of a letter's event and sent again. What the channel's own sinks reject
//!   stays in the store, and so does such an event that a source has read back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flumewasm_channel::{Log, Members, Record, Stage, Storage, StoredLetter, Writer};
use flumewasm_event::{Backoff, Batch, EventSet, Letter, Origin, Position, Throttle, now_ms};
use parking_lot::RwLock;
use serde::Serialize;

use crate::admission::{ChannelHandle, DeadLetterStore};
use crate::letter::{Described, component, culprit};
use crate::replay::batches;
use crate::worker::{Flag, POLL_INTERVAL};

/// How every letter's event begins. The number is the version of its format.
const OPENING: &[u8] = br#"{"dead_letter":1,"#;

/// The events' stream, and the name under which the channel's log keeps how far each log's letters
/// are forwarded. No source can have it.
const SOURCE: &str = "dead letters";

#[derive(Serialize)]
struct Envelope<'a> {
    dead_letter: u32,
    #[serde(flatten)]
    letter: Described<'a>,
}

/// Whether a letter belongs in the dead letters' `channel`. An evicted one does not, since the
/// operator who evicted it means to replay it.
pub(crate) fn goes_to(channel: &str, stage: &Stage, letter: &Letter) -> bool {
    // The parts of a remote channel are named after it, as in `rejects.consumer`.
    let is_its_own = |name: &str| name.split('.').next() == Some(channel);
    let is_elsewhere = match stage {
        Stage::Sink { channel, .. } => !is_its_own(channel),
        Stage::Input(source) | Stage::Source(source) => {
            !(source.contains('.') && is_its_own(source))
        }
        Stage::Channel(_) => false,
    };
    is_elsewhere && !letter.body.starts_with(OPENING)
}

/// The events of letters that have just been made.
pub(crate) fn events_of(letters: &[(Stage, Letter)]) -> Batch {
    let now_ms = now_ms();
    batch_of(
        letters
            .iter()
            .map(|(stage, letter)| (now_ms, stage, letter)),
    )
}

fn batch_of<'a>(letters: impl Iterator<Item = (i64, &'a Stage, &'a Letter)>) -> Batch {
    let mut batch = Batch::new();
    let stream = batch.stream(SOURCE);
    for (time_ms, stage, letter) in letters {
        batch.add_header("timestamp", &time_ms.to_string());
        batch.add_header("stage", culprit(stage, letter).0);
        batch.add_header("component", component(stage).1);
        let envelope = Envelope {
            dead_letter: 1,
            letter: Described::new(time_ms, stage, letter),
        };
        let body = serde_json::to_vec(&envelope).expect("only strings and numbers");
        let offset = letter.offset;
        batch.push(Origin { stream, offset }, &body);
    }
    batch
}

pub(crate) struct Forwarder {
    channel: Arc<ChannelHandle>,
    store: Arc<RwLock<DeadLetterStore>>,
    /// By log, the letters that were read and do not belong in the channel.
    staying: BTreeMap<String, EventSet>,
}

impl Forwarder {
    pub fn new(channel: Arc<ChannelHandle>, store: Arc<RwLock<DeadLetterStore>>) -> Self {
        Self {
            channel,
            store,
            staying: BTreeMap::new(),
        }
    }

    /// Forwards letters as they come, until `stop` is raised.
    pub fn run(&mut self, stop: &Flag) {
        let (mut backoff, mut throttle) = (Backoff::default(), Throttle::default());
        loop {
            let began = Instant::now();
            let pause = match self.forward_all(&|| !stop.is_raised()) {
                // Each pass reads the letters that stay, and there may be many of those.
                Ok(()) => POLL_INTERVAL + (4 * began.elapsed()).min(Duration::from_secs(5)),
                Err(error) => {
                    if !stop.is_raised() && throttle.admits() {
                        self.warn(&error);
                    }
                    backoff.pause()
                }
            };
            if stop.wait(pause) {
                return;
            }
        }
    }

    /// Forwards the present letters, before the sinks stop.
    pub fn finish(&mut self, waits_for_room: &dyn Fn() -> bool) {
        if let Err(error) = self.forward_all(waits_for_room) {
            self.warn(&error);
        }
    }

    fn warn(&self, error: &anyhow::Error) {
        tracing::warn!("dead letters stay in the data directory for now: {error:#}");
    }

    fn forward_all(&mut self, waits_for_room: &dyn Fn() -> bool) -> anyhow::Result<()> {
        let logs = self.store.read().logs.clone();
        for home in logs.iter().filter(|log| log.letter_totals().0 > 0) {
            let log_name = home.path().file_name().unwrap_or_default().display();
            let key = format!("{log_name} to {}", self.channel.name);
            let present = home.letter_numbers();
            let new = &present - &*self.staying.entry(key.clone()).or_default();
            if new.is_empty() {
                continue;
            }
            let damage = home.visit_letters(&mut |mut letters| {
                letters.retain(|it| goes_to(&self.channel.name, &it.stage, &it.letter));
                batches(&letters)
                    .try_for_each(|part| self.forward(part, home, &key, waits_for_room))
            })?;
            damage.iter().for_each(|found| tracing::error!("{found}"));
            self.staying.insert(key, present & home.letter_numbers());
        }
        Ok(())
    }

    /// Queues the events of letters, oldest first, and then removes the letters from their `home`.
    ///
    /// That is two records, perhaps in two logs. So the first has the number and time of its last
    /// letter, by which those that a crash left behind are known.
    fn forward(
        &self,
        letters: &[StoredLetter],
        home: &Log,
        key: &str,
        waits_for_room: &dyn Fn() -> bool,
    ) -> anyhow::Result<()> {
        let ChannelHandle { name, log, .. } = &*self.channel;
        let writer = Writer::new(log, SOURCE);
        let done = writer.positions().remove(key).unwrap_or_default();
        let new = Vec::from_iter(letters.iter().filter(|it| !is_before(it, &done)));
        if !new.is_empty() {
            while let Err(why) = self
                .channel
                .await_room_until(Instant::now() + POLL_INTERVAL)
            {
                anyhow::ensure!(waits_for_room(), why);
            }
            let record = Record {
                batch: &batch_of(new.iter().map(|it| (it.at_ms, &it.stage, &it.letter))),
                routes: &[(name, Members::All)],
                letters: Vec::new(),
                positions: &[(key.to_owned(), Some(position_after(letters)))],
                retire: EventSet::new(),
            };
            writer.await_stored(writer.append(record, Storage::OnDisk)?)?;
        }
        home.purge_letters(letters.iter().map(|it| it.number).collect())
    }
}

fn position_after(letters: &[StoredLetter]) -> Position {
    let latest_ms = letters.iter().map(|it| it.at_ms).max().unwrap_or(0);
    Position {
        offset: letters.last().map_or(0, |it| it.number + 1),
        identity: format!("1 {latest_ms}"),
    }
}

/// The time tells the letters of a log that was made anew, whose numbers begin again.
fn is_before(letter: &StoredLetter, position: &Position) -> bool {
    let latest_ms = position
        .identity
        .strip_prefix("1 ")
        .and_then(|it| it.parse().ok());
    letter.number < position.offset && Some(letter.at_ms) <= latest_ms
}

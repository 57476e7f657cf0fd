//! Reads a channel for a sink, and records what became of the events.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use flumewasm_event::{EventSet, Letter, Sealed, Taken};
use parking_lot::MutexGuard;

use crate::change::Change;
use crate::fetch::Fetcher;
use crate::journal::Shared;
use crate::log::Log;
use crate::numbers::optimized;
use crate::queue::{Fate, Intent};
use crate::store::Stage;

/// What a waiting sink may do. It is asked again at each [`Log::wake`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permit {
    Take,
    /// Leave the events to another sink, but heed orders to publish.
    StandBy,
    Return,
}

/// What a sink should do next.
#[derive(Debug)]
pub enum Next {
    Write(Taken),
    /// The channel orders it to publish what it holds.
    Publish,
    /// The deadline passed, or it was interrupted.
    Nothing,
}

/// What became of events that a sink held. It is recorded atomically.
#[derive(Debug, Default)]
pub struct Release {
    pub delivered: EventSet,
    /// With their event numbers.
    pub letters: Vec<(u64, Letter)>,
    /// The intents that are done with. Their events stay held unless `delivered` names them.
    pub resolved: Vec<u64>,
}

/// One sink's access to its channel. Events that it takes are reserved for it until it releases
/// them or gives them back.
#[derive(Clone)]
pub struct Reader {
    log: Arc<Log>,
    channel: String,
    sink: String,
}

impl Reader {
    pub fn new(log: &Arc<Log>, channel: &str, sink: &str) -> Self {
        Self {
            log: log.clone(),
            channel: channel.to_owned(),
            sink: sink.to_owned(),
        }
    }

    /// The same channel, as another sink sees it.
    pub fn as_sink(&self, sink: &str) -> Self {
        Self::new(&self.log, &self.channel, sink)
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.log.journal.shared.lock()
    }

    fn fetcher(&self) -> Fetcher<'_> {
        Fetcher {
            journal: &self.log.journal,
            channel: &self.channel,
        }
    }

    /// Waits for the oldest events that no sink holds, or for an order to publish that covers
    /// `oldest_held`.
    pub fn take(
        &self,
        deadline: Instant,
        oldest_held: Option<u64>,
        permit: &dyn Fn() -> Permit,
    ) -> anyhow::Result<Next> {
        let mut shared = self.shared();
        loop {
            let permit = permit();
            if permit == Permit::Return {
                return Ok(Next::Nothing);
            }
            let (now, may_take) = (Instant::now(), permit == Permit::Take);
            let queue = shared.queue(&self.channel);
            // Events that the order covers are offered before the order itself, so that they join
            // the same files. Further retries come after it, since they may never end.
            let ordered = |number: Option<u64>| number.is_some_and(|n| n < queue.publish_below);
            if ordered(oldest_held) && !(may_take && ordered(queue.offers.oldest_due())) {
                return Ok(Next::Publish);
            }
            let next_deferred = queue.offers.promote_deferred(now);
            match queue.offers.next_in_turn().filter(|_| may_take) {
                Some(event) => {
                    if let Some(taken) = self.take_batch_of(&mut shared, event)? {
                        return Ok(Next::Write(taken));
                    }
                }
                None if now >= deadline => return Ok(Next::Nothing),
                None => {
                    let until = next_deferred.map_or(deadline, |due| due.min(deadline));
                    self.log.journal.changed.wait_until(&mut shared, until);
                }
            }
        }
    }

    /// Takes the events on offer in the batch that holds `event`. After `None`, the caller looks
    /// again.
    fn take_batch_of(
        &self,
        shared: &mut MutexGuard<'_, Shared>,
        event: u64,
    ) -> anyhow::Result<Option<Taken>> {
        let fetcher = self.fetcher();
        let location = fetcher.locate(shared, event)?;
        let offers = &mut shared.queue(&self.channel).offers;
        let events = offers.take(location.numbers.clone());
        if events.is_empty() {
            return Ok(None);
        }
        self.log.journal.changed.notify_all();

        let is_hindmost = shared.state.queues.are_taken_below(location.numbers.start);
        MutexGuard::unlocked(shared, || {
            if is_hindmost {
                location.uncache_earlier();
            }
            let fetched = fetcher.read(location, &events);
            let taken = fetched.and_then(|fetched| Ok(fetcher.accept(fetched)?));
            taken.inspect_err(|_| self.give_back(events, None))
        })
    }

    /// Reads held events again, to make dead letters of them. Those lost to damage are left out.
    pub fn reread(&self, events: &EventSet) -> anyhow::Result<Vec<Taken>> {
        let (fetcher, mut found) = (self.fetcher(), Vec::new());
        for fetched in fetcher.read_all(events.clone()) {
            found.extend(fetcher.accept(fetched?)?);
        }
        Ok(found)
    }

    /// Returns held events to the channel, to be offered again now or at a later time.
    pub fn give_back(&self, events: EventSet, when: Option<Instant>) {
        self.shared().queue(&self.channel).give_back(&events, when);
        self.log.journal.changed.notify_all();
    }

    /// Records intents durably. Their events stay reserved, across restarts, until they resolve.
    pub fn record_intents(&self, sealed: Vec<Sealed>) -> anyhow::Result<Vec<Intent>> {
        let mut intents = Vec::new();
        self.log.journal.commit(|next| {
            for Sealed { intent, events } in sealed {
                intents.push(Intent {
                    id: next.intent,
                    channel: self.channel.clone(),
                    sink: self.sink.clone(),
                    bytes: intent,
                    events: optimized(events),
                });
                next.intent += 1;
            }
            intents.iter().cloned().map(Change::Intent).collect()
        })?;
        Ok(intents)
    }

    /// The channel's unresolved intents, of any sink, oldest first.
    pub fn intents(&self) -> Vec<Intent> {
        let shared = self.shared();
        Vec::from_iter(shared.state.queues.intents_of(&self.channel).cloned())
    }

    /// Whether `sink` has an unresolved intent on any channel of the log.
    pub fn has_intent_of(&self, sink: &str) -> bool {
        let shared = self.shared();
        let mut intents = shared.state.queues.intents.values();
        intents.any(|intent| intent.sink == sink)
    }

    /// Records what became of held events. After an error they are still held: try again.
    pub fn release(&self, release: &Release) -> anyhow::Result<()> {
        let mut shared = self.shared();
        let queue = shared.queue(&self.channel);
        if release.letters.is_empty()
            && release.resolved.is_empty()
            && queue.on_disk().is_disjoint(&release.delivered)
        {
            queue.release(&release.delivered, Fate::Delivered);
            drop(shared);
        } else {
            drop(shared);
            self.commit(release)?;
        }
        // The release is recorded even if this fails, and the next one stores these positions too.
        if let Err(error) = self.log.journal.store_settled_positions() {
            tracing::warn!("source positions are not stored yet: {error}");
        }
        Ok(())
    }

    fn commit(&self, release: &Release) -> anyhow::Result<()> {
        let Release {
            delivered,
            letters,
            resolved,
        } = release;
        let rejected = letters.iter().map(|(number, _)| number).collect();
        let mut changes = vec![
            Change::release(&self.channel, delivered.clone(), Fate::Delivered),
            Change::release(&self.channel, rejected, Fate::DeadLettered),
        ];
        let _resolving = self.log.resolving.read();
        let shared = self.shared();
        for &intent in resolved {
            let needless = shared.state.queues.letters_published(intent, delivered);
            changes.extend(needless.cloned().map(Change::Retire));
            changes.push(Change::Resolve(intent));
        }
        drop(shared);

        let stage = Stage::Sink {
            sink: self.sink.clone(),
            channel: self.channel.clone(),
        };
        let letters = letters.iter().map(|(_, it)| (stage.clone(), it.clone()));
        let letters = Vec::from_iter(letters);
        Ok(self.log.journal.commit(|next| {
            changes.extend(Change::letters(letters, next));
            changes
        })?)
    }

    pub fn notes(&self) -> BTreeMap<String, Vec<u8>> {
        self.shared().state.notes.of(&self.sink)
    }

    /// The names of all sinks that have notes in the log, whatever their channel.
    pub fn sinks_with_notes(&self) -> Vec<String> {
        let shared = self.shared();
        let notes = shared.state.notes.all().iter();
        let kept = notes.filter(|(_, notes)| !notes.is_empty());
        kept.map(|(sink, _)| sink.clone()).collect()
    }

    /// Sets notes or, with `None`, removes them: atomically and durably.
    pub fn note(&self, notes: Vec<(String, Option<Vec<u8>>)>) -> anyhow::Result<()> {
        let change = |(key, value)| Change::Note {
            sink: self.sink.clone(),
            key,
            value,
        };
        let changes = notes.into_iter().map(change).collect();
        Ok(self.log.journal.commit(|_| changes)?)
    }

    pub fn oldest_unpublished(&self, except: &EventSet) -> Option<u64> {
        (self.shared().state.queues.get(&self.channel)?).oldest_except(except)
    }

    /// Events that are appended but not yet synced count too.
    pub fn oldest_untaken(&self, except: &EventSet) -> Option<u64> {
        let mut shared = self.shared();
        let offered = shared.queue(&self.channel).offers.oldest_except(except);
        let incoming = shared.tickets.incoming(&self.channel).next();
        let incoming = incoming.map(|charge| charge.numbers.start);
        offered.into_iter().chain(incoming).min()
    }

    /// The number that the next event to be appended will get.
    pub fn next_number(&self) -> u64 {
        self.log.next_number()
    }
}

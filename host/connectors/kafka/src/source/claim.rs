//! Takes up the partitions that the group has assigned.
//!
//! A claim is safe to interrupt at any step, by a fault or a crash, and to begin again.

use std::collections::{BTreeMap, BTreeSet};

use flumewasm_event::{Error, Reading, Scope};
use rdkafka::Offset;

use super::assignment::Assignment;
use super::context::{SessionContext, TICK};
use super::error::{Result, SessionError};
use super::offsets;
use super::partition::{Claim, Partition, PartitionState};
use super::reader::Reader;
use super::resume::{self, Committed, CommittedBy, Resume};
use super::survey::LOOK_UP_TOPICS;
use crate::client::REQUEST_TIME;
use crate::native::TopicPartition;
use crate::settings::OffsetReset;

/// How many partitions a log line names.
const STARTS_SHOWN: usize = 8;

pub(super) struct Claimer<'a> {
    context: SessionContext<'a>,
    /// With `--once`, each partition's end when it was first seen.
    stops: BTreeMap<TopicPartition, u64>,
}

/// What came of an attempt in which all the partitions that were ready have been claimed.
pub(super) enum Claimed {
    All,
    /// The others are left unclaimed, for this reason.
    Some(SessionError),
}

/// One partition's claim while it is being made.
struct PendingClaim {
    id: TopicPartition,
    topic_id: String,
    resume: Resume,
    /// Of the group's offset.
    metadata: String,
    /// It is unknown until the oldest record has been looked up, and while it lies past the end.
    start: Option<u64>,
}

impl PendingClaim {
    fn describe(&self) -> String {
        self.resume.describe(&self.id)
    }
}

impl<'a> Claimer<'a> {
    pub(super) fn new(context: SessionContext<'a>) -> Self {
        Self {
            context,
            stops: BTreeMap::new(),
        }
    }

    /// Claims what it can of the unclaimed partitions. Nothing may be waiting to be submitted.
    pub(super) fn claim(&mut self, reader: &mut Reader<'_>) -> Result<Claimed> {
        let mut pending = self.decide(reader.assignment())?;
        // A partition without a leader must not hold back those that need no lookup.
        let looked_up =
            (self.look_up_oldest(&mut pending)).and_then(|()| self.look_up_stops(&pending));
        let within_ends = self.hold_back_starts_past_the_end(&mut pending);
        let ready = pending.iter().filter_map(|it| {
            let stop_is_known = !self.context.agent.once() || self.stops.contains_key(&it.id);
            Some((it, it.start.filter(|_| stop_is_known)?))
        });
        let ready = Vec::from_iter(ready);
        if !ready.is_empty() {
            self.take_up(&ready, reader)?;
        }
        let left = reader.assignment().unclaimed().next();
        Ok(match (looked_up.and(within_ends), left) {
            (Err(error), _) => Claimed::Some(error),
            (Ok(()), Some(left)) => {
                let message = format!("cannot find where to begin in {}", left.id);
                Claimed::Some(SessionError::Partition(message))
            }
            (Ok(()), None) => Claimed::All,
        })
    }

    /// Decides where each unclaimed partition resumes, if the cluster answers for it.
    fn decide(&self, assignment: &Assignment) -> Result<Vec<PendingClaim>> {
        let SessionContext { agent, member, .. } = self.context;
        let topics: BTreeSet<&str> = assignment.unclaimed().map(|it| &*it.id.topic).collect();
        let topics = member.describe(topics.into_iter());
        let topics = topics.map_err(SessionError::cannot(LOOK_UP_TOPICS))?;
        let answers = offsets::of_group(member, assignment.unclaimed().map(|it| &it.id))?;
        let (logged, group) = (agent.positions(), &self.context.settings.group);

        let names_intent = |it: &&Partition| {
            (answers.metadata(&it.id)).is_some_and(|head| resume::intent_of(&head).is_some())
        };
        if let Some(Partition { id, .. }) = assignment.unclaimed().find(names_intent) {
            return Err(SessionError::Partition(format!(
                "{id} waits, since an agent with a direct channel left a commit of it unfinished; \
                 only such an agent can finish that"
            )));
        }

        let decide = |Partition { id, key, state }: &Partition| {
            let topic_id = topics.get(&id.topic)?.as_ref().ok()?.id.clone();
            let by = CommittedBy::of(&answers.metadata(id)?, agent.agent_id());
            let committed = answers.offset(id).map(|offset| Committed { offset, by });
            let mut decided = Resume::decide(committed, logged.get(key), &topic_id, group);
            if agent.direct().is_some() {
                decided = decided.for_direct(committed);
            }
            let resume = match state {
                PartitionState::Reset(reset) if decided != Resume::Recreated => *reset,
                _ => decided,
            };
            Some(PendingClaim {
                id: id.clone(),
                topic_id,
                resume,
                metadata: answers.whole_metadata(id)?,
                start: resume.start(),
            })
        };
        Ok(assignment.unclaimed().filter_map(decide).collect())
    }

    /// Asks the leaders for the oldest record of each partition that has no start.
    fn look_up_oldest(&self, pending: &mut [PendingClaim]) -> Result<()> {
        let lost = Vec::from_iter(pending.iter_mut().filter(|it| it.start.is_none()));
        let Some(first) = lost.first() else {
            return Ok(());
        };
        if self.context.settings.offset_reset == OffsetReset::Fail {
            return Err(SessionError::Settings(format!(
                "{}, and `offset-reset` is `fail`: give the group an offset with \
                 `kafka-consumer-groups`, or move a known one with `flumewasm positions set`",
                first.describe()
            )));
        }
        let ids = lost.iter().map(|it| &it.id);
        let oldest = offsets::edges(self.context.member, ids, Offset::Beginning)?;
        for claim in lost {
            claim.start = oldest.offset(&claim.id);
        }
        Ok(())
    }

    /// Asks the leaders where `--once` will stop.
    fn look_up_stops(&mut self, pending: &[PendingClaim]) -> Result<()> {
        if self.context.agent.once() && !pending.is_empty() {
            let ids = pending.iter().map(|it| &it.id);
            let ends = offsets::edges(self.context.member, ids.clone(), Offset::End)?;
            for id in ids {
                if let Some(end) = ends.offset(id) {
                    self.stops.entry(id.clone()).or_insert(end);
                }
            }
        }
        Ok(())
    }

    /// Keeps a partition unread while the offset that it was given lies past its end. The broker
    /// would call that out of range, and all that the partition holds would be read again.
    fn hold_back_starts_past_the_end(&self, pending: &mut [PendingClaim]) -> Result<()> {
        let was_given =
            |it: &&mut PendingClaim| matches!(it.resume, Resume::Set(_) | Resume::Advanced(_));
        let mut given = Vec::from_iter(pending.iter_mut().filter(was_given));
        if given.is_empty() {
            return Ok(());
        }
        for claim in &mut given {
            claim.start = None;
        }
        let ids = given.iter().map(|it| &it.id);
        let ends = offsets::edges(self.context.member, ids, Offset::End)?;
        let mut held = None;
        for claim in given {
            match ends.offset(&claim.id) {
                end if claim.resume.start() <= end => claim.start = claim.resume.start(),
                Some(end) => held = Some((claim.describe(), end)),
                None => {}
            }
        }
        let Some((given, end)) = held else {
            return Ok(());
        };
        let message = format!(
            "{given}, but it ends at {end}, so it waits until it reaches that offset; to read it \
             sooner, stop the agent and give it another with `flumewasm positions set`"
        );
        if self.context.agent.once() {
            return Err(SessionError::Settings(message));
        }
        Err(SessionError::Partition(message))
    }

    /// Stores the starts, commits them, and only then begins to fetch.
    fn take_up(&self, ready: &[(&PendingClaim, u64)], reader: &mut Reader<'_>) -> Result<()> {
        let agent = self.context.agent;
        self.store_starts(ready)?;
        // This is logged now, because a later attempt finds the stored start and has nothing to
        // report.
        for (claim, start) in ready {
            self.announce(claim, *start);
        }
        if agent.direct().is_none() && !agent.settle(REQUEST_TIME) {
            return Err(SessionError::Unsettled);
        }
        for (it, _) in ready {
            reader.notices().inherit(&it.id, &it.metadata, it.resume);
        }
        let starts = offsets::list(ready.iter().map(|(it, start)| (&it.id, *start)));
        reader.commit_now(starts, &resume::reading(agent.agent_id()))?;
        for (claim, _) in ready {
            agent.accept(&claim.id.to_string(), u64::MAX);
        }
        let claims = ready.iter().map(|(it, start)| {
            let stop = self.stops.get(&it.id).copied();
            (&it.id, Claim::new(it.topic_id.clone(), *start, stop))
        });
        reader.take_up(claims.collect())?;

        let shown = ready.iter().take(STARTS_SHOWN);
        let mut shown = Vec::from_iter(shown.map(|(it, start)| format!("{} from {start}", it.id)));
        if ready.len() > STARTS_SHOWN {
            shown.push(format!("and {} more", ready.len() - STARTS_SHOWN));
        }
        tracing::info!("source `{}` reads {}", agent.name(), shown.join(", "));
        Ok(())
    }

    fn store_starts(&self, ready: &[(&PendingClaim, u64)]) -> Result<()> {
        let (agent, group) = (self.context.agent, &self.context.settings.group);
        let (logged, mut moves) = (agent.positions(), Reading::default());
        for (claim, start) in ready.iter().filter(|(it, _)| it.resume.is_stored_first()) {
            let key = claim.id.to_string();
            let position = resume::position(*start, &claim.topic_id, group);
            // An open position stays open until the group has it.
            if logged.get(&key).map(resume::closed).as_ref() != Some(&position) {
                moves.positions.push((key, Some(position)));
            }
        }
        if !moves.is_empty() {
            agent.submit(&moves, TICK)?;
        }
        Ok(())
    }

    /// Tells of a start that skips or repeats records, or may surprise.
    fn announce(&self, claim: &PendingClaim, start: u64) {
        let (agent, name) = (self.context.agent, self.context.agent.name());
        match claim.resume {
            Resume::At(_) | Resume::Advanced(_) | Resume::New => {}
            Resume::Forgotten(reached) if reached <= start => {}
            Resume::Forgotten(reached) => {
                agent.count("possibly_doubled", reached - start);
                tracing::warn!(
                    "source `{name}`: {}; the records from offset {start} on land again",
                    claim.describe()
                );
            }
            Resume::TakenOver(_) if agent.direct().is_some() => {
                agent.count("takeovers", 1);
                tracing::info!("source `{name}`: {}", claim.describe());
            }
            Resume::TakenOver(_) => {
                agent.count("takeovers", 1);
                tracing::warn!(
                    "source `{name}`: {}; whatever that agent has published from there on lands twice",
                    claim.describe()
                );
            }
            Resume::Set(_) => tracing::info!("source `{name}`: {}", claim.describe()),
            Resume::Recreated | Resume::OutOfRange(_) | Resume::Truncated(_) => {
                let message = format!("{}; reading goes on at {start}", claim.describe());
                agent.count("offset_resets", 1);
                // It is logged as well as reported, since reports are rate-limited.
                tracing::warn!("source `{name}`: {message}");
                agent.report(&Error::retryable(Scope::Partition, message));
            }
        }
    }
}

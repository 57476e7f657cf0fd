//! The engine as a sink's runner drives it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flumewasm_event::{
    Destination, Error, Event, Outcome, Progress, Result, Scope, Seal, SharedShelf, Sink,
    SinkContext, SinkReport, Taken, now_ms,
};
use flumewasm_fs::{open_file_allowance, set_spill_directory};

use crate::completion::Marker;
use crate::inherited;
use crate::shelf::FileShelf;
use crate::writer::{Unsealed, Writer};
use crate::{Committer, Directories, Encoder, Limits, Marking};

/// How often directories and the watermark are looked after, while there is either.
const UPKEEP: Duration = Duration::from_secs(1);

/// How soon upkeep follows a publication. The delay lets several publications share it.
const PROMPT_UPKEEP: Duration = Duration::from_millis(50);

/// A round of upkeep, in which directories are cleaned, registered and marked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// Events are waiting, so each kind of work takes about a second at most.
    Brief,
    /// All that is left is done now, as when the sink stops.
    Last,
}

impl Round {
    /// Whether work that is due `at` that time belongs to this round.
    pub fn includes(self, at: Instant) -> bool {
        self == Self::Last || at <= Instant::now()
    }

    pub(crate) fn has_time_since(self, start: Instant) -> bool {
        self == Self::Last || start.elapsed() <= UPKEEP
    }
}

/// The sink that an encoder and a committer make.
pub struct Landing<E: Encoder, C> {
    pub encoder: E,
    pub committer: C,
    limits: Limits,
    marking: Option<Marking>,
    session: Option<Session<E>>,
    last_report: SinkReport,
}

/// All that lasts from `open` to `abandon`.
struct Session<E: Encoder> {
    directories: Directories,
    files: Unsealed<E>,
    marker: Option<Marker>,
    upkeep_at: Instant,
    /// Whether the destination was out of reach when it was last called.
    is_unreachable: bool,
}

fn opened<E: Encoder>(session: &mut Option<Session<E>>) -> Result<&mut Session<E>> {
    let not_open = || Error::retryable(Scope::Destination, "the sink is not open");
    session.as_mut().ok_or_else(not_open)
}

fn is_outage<T>(result: &Result<T>) -> bool {
    (result.as_ref()).is_err_and(|error| error.scope() == Scope::Destination)
}

fn upkeep(
    encoder: &mut impl Encoder,
    committer: &mut impl Committer,
    directories: &mut Directories,
    mut marker: Option<&mut Marker>,
    round: Round,
) -> Result<()> {
    (directories.deferred).forget_published(&*directories.notes.context);
    directories.clean(round);
    if let Some(marker) = &mut marker {
        marker.measure(directories);
    }
    committer.upkeep(directories, round);
    if let Some(marker) = marker {
        marker.upkeep(directories, round)?;
        let locate = |owed: &_| inherited::locate(owed, encoder, committer);
        marker.mark_inherited(directories, locate, round);
        marker.tell_groups(directories);
    }
    directories.forget_idle(round)
}

impl<E, C> Landing<E, C>
where
    C: Committer,
    E: Encoder<Partition = C::Partition, Output = C::Staged>,
{
    pub fn new(encoder: E, committer: C, limits: Limits, marking: Option<Marking>) -> Self {
        Self {
            encoder,
            committer,
            limits,
            marking,
            session: None,
            last_report: SinkReport::default(),
        }
    }

    fn with_writer(
        &mut self,
        progress: &mut Progress,
        work: impl FnOnce(Writer<'_, E, C>, Option<&mut Marker>) -> Result<()>,
    ) -> Result<()> {
        let session = opened(&mut self.session)?;
        let deferred_before = progress.deferred.len();
        let writer = Writer {
            encoder: &mut self.encoder,
            committer: &mut self.committer,
            limits: &self.limits,
            directories: &mut session.directories,
            files: &mut session.files,
            progress,
            failed: HashMap::new(),
        };
        let result = work(writer, session.marker.as_mut());
        session.is_unreachable = is_outage(&result);
        let reported = session.files.report(progress);
        if let Some(marker) = &mut session.marker
            && marker.has_news(&session.directories)
        {
            marker.tell_groups(&mut session.directories);
        }
        // `status` shows only the latest error, so each names all the tables that wait.
        if progress.deferred.len() > deferred_before
            && let Some(summary) = session.directories.deferred.summary()
        {
            let new = progress.deferred.split_off(deferred_before).into_iter();
            (progress.deferred)
                .extend(new.map(|(events, error)| (events, error.context(&summary))));
        }
        result.and(reported)
    }

    /// Aborts the unsealed files, and does the last round of upkeep.
    fn end(&mut self, mut session: Session<E>) {
        let staged = session.files.into_staged();
        let temporaries = Vec::from_iter(staged.filter_map(|file| self.committer.abort(file)));
        let directories = &mut session.directories;
        // During an outage each call could take the whole time limit, so the temporaries are left
        // to the next sweep.
        let discard = |temporary| directories.discard(temporary);
        if session.is_unreachable || temporaries.into_iter().try_for_each(discard).is_err() {
            return;
        }
        let mut marker = session.marker;
        if let Some(marker) = &mut marker {
            marker.find_complete(directories);
        }
        if let Err(error) = upkeep(
            &mut self.encoder,
            &mut self.committer,
            directories,
            marker.as_mut(),
            Round::Last,
        ) {
            directories.context().report(&error);
        }
    }
}

impl<E, C> Sink for Landing<E, C>
where
    C: Committer,
    E: Encoder<Partition = C::Partition, Output = C::Staged>,
{
    fn check_locally(&mut self) -> Result<()> {
        self.committer.check_locally()
    }

    fn destination(&mut self, event: Event<'_>) -> Result<Destination, String> {
        match self.encoder.preview(event, now_ms()) {
            Ok(Some(found)) => Ok(Destination {
                place: self.committer.preview(found.place),
                ..found
            }),
            Ok(None) => Ok(String::from("nowhere: it is skipped").into()),
            Err(error) => Err(error.to_string()),
        }
    }

    fn probe(&mut self) -> Result<()> {
        self.encoder.probe()?;
        self.committer.probe()
    }

    fn open(&mut self, context: &Arc<dyn SinkContext>) -> Result<()> {
        set_spill_directory(context.spill_directory());
        let marking = self.marking.as_ref().filter(|_| !context.lands_a_stretch());
        // The group must wait for this sink even if it cannot open.
        if marking.is_some() {
            context.tell_groups(self.last_report.clone());
        }
        self.encoder.open(context)?;
        self.committer.open(context)?;
        if self.committer.holds_descriptors() {
            self.limits.descriptors = self.limits.descriptors.min(open_file_allowance());
        }
        let marker = marking.map(|marking| Marker::load(marking, &**context));
        let (limit, marks) = (self.limits.directories, marker.is_some());
        self.session = Some(Session {
            directories: Directories::load(context, &mut self.committer, limit, marks),
            files: Unsealed::new(context.spill_directory()),
            marker,
            upkeep_at: Instant::now() + UPKEEP,
            is_unreachable: false,
        });
        Ok(())
    }

    fn sweep(&mut self) -> Result<()> {
        let directories = &mut opened(&mut self.session)?.directories;
        self.committer.sweep(directories)?;
        directories.sweep(&mut self.committer, Round::Last)
    }

    fn write(&mut self, taken: &Taken, progress: &mut Progress) -> Result<()> {
        let now_ms = now_ms();
        self.with_writer(progress, |mut writer, marker| {
            let Some(Marker { watermark, .. }) = marker.filter(|it| it.by_event_time) else {
                return writer.write(taken, now_ms, |_, _| {});
            };
            watermark.begin_batch(&taken.batch);
            let written = writer.write(taken, now_ms, |event, time_ms| {
                watermark.observe(event, time_ms, now_ms);
            });
            watermark.end_batch(&taken.batch, now_ms);
            written
        })
    }

    fn seal(&mut self, which: Seal, progress: &mut Progress) -> Result<()> {
        let (now, session) = (Instant::now(), opened(&mut self.session)?);
        let is_upkeep_due = which == Seal::Due && session.upkeep_at <= now;
        let marker = session.marker.as_mut().filter(|_| is_upkeep_due);
        let has_completed = marker.is_some_and(|it| it.find_complete(&mut session.directories));
        let all = which == Seal::All || has_completed;
        if all || session.files.open.due.is_some_and(|due| due <= now) {
            self.with_writer(progress, |mut writer, _| {
                writer.seal(|_, due| all || due <= now)
            })?;
        } else {
            session.files.report(progress)?;
        }
        if is_upkeep_due {
            let session = opened(&mut self.session)?;
            let (directories, marker) = (&mut session.directories, session.marker.as_mut());
            let (encoder, committer) = (&mut self.encoder, &mut self.committer);
            upkeep(encoder, committer, directories, marker, Round::Brief)?;
            session.upkeep_at = Instant::now() + UPKEEP;
        }
        Ok(())
    }

    fn next_due(&self) -> Option<Instant> {
        let session = self.session.as_ref()?;
        if session.files.has_unreported() {
            return Some(Instant::now());
        }
        let needs_upkeep = !session.directories.all.is_empty() || session.marker.is_some();
        let upkeep = needs_upkeep.then_some(session.upkeep_at);
        session.files.open.due.into_iter().chain(upkeep).min()
    }

    fn publish(&mut self, intent: &[u8]) -> Result<Outcome> {
        self.publish_all(&[intent]).remove(0)
    }

    fn publish_all(&mut self, intents: &[&[u8]]) -> Vec<Result<Outcome>> {
        let session = match opened(&mut self.session) {
            Ok(session) => session,
            Err(error) => return vec![Err(error)],
        };
        let intents = intents.iter().take(C::COMMITS_AT_ONCE);
        let ours = Vec::from_iter(intents.map_while(|bytes| serde_json::from_slice(bytes).ok()));
        if ours.is_empty() {
            let why = "it was recorded by a sink of another type, or by a later release";
            return vec![Ok(Outcome::Unknown(why.into()))];
        }
        let outcomes = self.committer.commit(&ours, &mut session.directories);
        session.is_unreachable = outcomes.last().is_some_and(is_outage);
        for outcome in &outcomes {
            if let Ok(Outcome::Published(_)) = outcome {
                if !C::GATHERS {
                    session.directories.context().count("files_published", 1);
                }
                session.upkeep_at = session.upkeep_at.min(Instant::now() + PROMPT_UPKEEP);
            }
        }
        outcomes
    }

    fn ordering_key(&self, intent: &[u8]) -> Option<String> {
        C::ordering_key(&serde_json::from_slice(intent).ok()?).map(str::to_owned)
    }

    fn serve_direct(&mut self) {
        self.committer.serve_direct();
    }

    fn shelf(&mut self, url: Option<&str>) -> Result<SharedShelf> {
        Ok(Arc::new(match url {
            Some(url) => FileShelf::at(self.committer.resolve(url)?),
            None => FileShelf::below(&self.committer.home()?),
        }))
    }

    fn longest_hold(&self) -> Option<Duration> {
        Some(self.limits.age)
    }

    fn discard(&mut self, intent: &[u8]) -> Result<()> {
        let ours = serde_json::from_slice(intent);
        ours.map_or(Ok(()), |intent| self.committer.discard(&intent))
    }

    fn abandon(&mut self) {
        if let Some(session) = self.session.take() {
            self.last_report =
                (session.marker.as_ref().map(Marker::last_report)).unwrap_or_default();
            self.end(session);
        }
        self.committer.close();
    }
}

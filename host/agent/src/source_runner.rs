//! Runs a source until it ends or is stopped, and restarts it after each error.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use flumewasm_channel::Writer;
use flumewasm_event::{
    Backoff, Classify, ComponentContext, Direct, Error, GroupView, Positions, Reading, Refusal,
    Scope, SinkReport, Source, SourceContext, Ticket,
};

use crate::acceptance;
use crate::direct::{Driver, Sinks};
use crate::losses::Losses;
use crate::pipeline::{Append, SourcePipeline};
use crate::running::drain;
use crate::shared::AgentContext;
use crate::worker::{Flag, catch_panic};

/// What one run of a source submits to: a log, or direct channels.
trait Output: Append + Send + Sync {
    /// Waits up to `timeout` for room that the channels' limits do not tell of.
    fn await_room(&self, _timeout: Duration) -> Result<(), Refusal> {
        Ok(())
    }

    /// The positions from which a new run would go on.
    fn positions(&self) -> Positions;

    /// Ends the run. Fails if any of what it has submitted may have been given up without its
    /// knowledge.
    fn finish(&self) -> Result<(), Refusal>;

    fn direct(&self) -> Option<&dyn Direct> {
        None
    }
}

impl Output for Writer {
    fn positions(&self) -> Positions {
        Writer::positions(self)
    }

    fn finish(&self) -> Result<(), Refusal> {
        Writer::finish(self)
    }
}

impl Output for Driver {
    fn await_room(&self, timeout: Duration) -> Result<(), Refusal> {
        Driver::await_room(self, timeout)
    }

    fn positions(&self) -> Positions {
        self.committed()
    }

    fn finish(&self) -> Result<(), Refusal> {
        self.release();
        Ok(())
    }

    fn direct(&self) -> Option<&dyn Direct> {
        Some(self)
    }
}

/// One run of a source.
struct Run {
    pipeline: Arc<SourcePipeline>,
    output: Arc<dyn Output>,
    /// Answers for tickets. It is also the output, unless the channels are direct.
    writer: Arc<Writer>,
    awaits_acceptance: bool,
    losses: Losses,
    stop: Arc<Flag>,
    agent_context: Arc<AgentContext>,
    has_idled: AtomicBool,
}

impl Run {
    fn finish(&self) -> Result<(), Refusal> {
        let finished = self.output.finish();
        finished.inspect_err(|_| self.pipeline.steps.lock().chain.forget())
    }

    fn append(&self, reading: &Reading, timeout: Duration) -> Result<Ticket, Refusal> {
        self.output.await_room(timeout)?;
        let (ticket, _) = (self.pipeline).submit(&*self.output, reading, None, timeout)?;
        Ok(ticket)
    }

    /// Appends a reading that sinks must not publish until the source's group has accepted it.
    fn append_unaccepted(&self, reading: &Reading, timeout: Duration) -> Result<Ticket, Refusal> {
        let begun = acceptance::begin_append(self.pipeline.withdrawal());
        begun.inspect_err(|refusal| self.pipeline.wait_out(refusal, Instant::now() + timeout))?;
        let appended = self.append(reading, timeout);
        let acceptance = &mut self.pipeline.meter.lock().acceptance;
        acceptance.end_append(appended.is_ok().then_some(reading));
        appended
    }

    /// Whether the source has started successfully, even if it then found nothing to read.
    fn has_worked(&self) -> bool {
        let state = self.pipeline.meter.lock();
        state.totals.received > 0
            || state.caught_up.is_some()
            || self.has_idled.load(Ordering::Relaxed)
    }
}

pub(crate) fn run(
    mut source: Box<dyn Source>,
    pipeline: &Arc<SourcePipeline>,
    direct_sinks: Option<Sinks>,
    agent_context: &Arc<AgentContext>,
    stop: &Arc<Flag>,
) {
    let (mut backoff, mut is_first_run) = (Backoff::default(), true);
    pipeline.meter.lock().ended = false;
    let awaits_acceptance = pipeline.meter.lock().acceptance.is_awaited;
    let drive = |sinks| Arc::new(Driver::new(pipeline.clone(), agent_context.clone(), sinks));
    let direct = direct_sinks.map(drive);
    loop {
        let (began, writer) = (Instant::now(), Arc::new(pipeline.writer()));
        let run = Arc::new(Run {
            pipeline: pipeline.clone(),
            output: match &direct {
                Some(driver) => driver.clone(),
                None => writer.clone(),
            },
            writer,
            awaits_acceptance,
            losses: Losses::default(),
            stop: stop.clone(),
            agent_context: agent_context.clone(),
            has_idled: AtomicBool::new(false),
        });
        let ran = catch_panic(|| source.run(&(run.clone() as Arc<dyn SourceContext>)));
        run.losses.log(&pipeline.meter);
        let Err(error) = ran.and(run.finish().map_err(Into::into)) else {
            break;
        };
        let is_starting = std::mem::take(&mut is_first_run) && !run.has_worked();
        if agent_context.report(&pipeline.meter, &error, is_starting) {
            break;
        }
        if began.elapsed() > backoff.longest() {
            backoff.reset();
        }
        if stop.wait(backoff.pause()) {
            break;
        }
    }
    if let Some(direct) = direct {
        direct.close();
    }
    let mut state = pipeline.meter.lock();
    (state.ended, state.held) = (true, None);
    state.acceptance.has_lapsed = true;
}

impl ComponentContext for Run {
    fn agent_id(&self) -> &str {
        &self.agent_context.agent_id
    }

    fn name(&self) -> &str {
        &self.pipeline.meter.name
    }

    fn count(&self, counter: &'static str, amount: u64) {
        self.pipeline.meter.count(counter, amount);
    }

    fn report(&self, error: &Error) {
        self.pipeline.meter.fault(error);
    }
}

impl SourceContext for Run {
    fn submit(&self, reading: &Reading, timeout: Duration) -> Result<Ticket, Refusal> {
        let submitted = if self.awaits_acceptance {
            self.append_unaccepted(reading, timeout)
        } else {
            self.append(reading, timeout)
        };
        if submitted.is_err()
            && self.agent_context.once
            && let Some(why) = self.pipeline.waits_for_an_operator()
        {
            self.agent_context
                .refuse("sources", &self.pipeline.meter.name, why);
        }
        submitted
    }

    fn submit_past_limits(&self, reading: &Reading) -> Result<Ticket, Refusal> {
        self.pipeline.submit_past_limits(&self.writer, reading)
    }

    fn count_lost(&self, events: u64, unread_bytes: u64, why: &str) {
        self.losses
            .add(&self.pipeline.meter, events, unread_bytes, why);
    }

    fn await_stored(&self, ticket: Ticket) -> Result<(), Refusal> {
        crate::remote_channel::await_stored(&self.pipeline, &self.writer, ticket, &self.stop)
    }

    fn settled(&self) -> Ticket {
        self.writer.settled()
    }

    fn settle(&self, timeout: Duration) -> bool {
        let channels: Vec<String> = self
            .pipeline
            .channels
            .iter()
            .map(|handle| handle.name.clone())
            .collect();
        self.writer.settle(&channels, timeout)
    }

    fn positions(&self) -> Positions {
        self.output.positions()
    }

    fn settled_positions(&self) -> Positions {
        self.writer.settled_positions()
    }

    fn direct(&self) -> Option<&dyn Direct> {
        self.output.direct()
    }

    fn max_event_size(&self) -> usize {
        self.pipeline.max_event_size
    }

    fn once(&self) -> bool {
        self.agent_context.once
    }

    fn wait_for_stop(&self, time: Duration) -> bool {
        self.has_idled.fetch_or(!time.is_zero(), Ordering::Relaxed);
        self.stop.wait(time)
    }

    fn set_lag(&self, lag: u64) {
        self.pipeline.meter.lock().lag = Some(lag);
    }

    fn set_stalled(&self, is_stalled: bool) {
        self.pipeline.meter.set_stalled(is_stalled);
    }

    fn set_caught_up(&self, moment: Instant) {
        self.pipeline.meter.lock().caught_up = Some(moment);
    }

    fn awaits_acceptance(&self) -> bool {
        self.awaits_acceptance
    }

    fn accept(&self, stream: &str, offset: u64) {
        self.pipeline.meter.lock().acceptance.accept(stream, offset);
    }

    fn withdraw(
        &self,
        offsets: &BTreeMap<String, Range<u64>>,
    ) -> Result<BTreeMap<String, u64>, Error> {
        (self.pipeline.withdrawal().withdraw(offsets)).retryable(Scope::Destination)
    }

    fn drain(&self, timeout: Duration) -> bool {
        drain::within(&self.pipeline.channels, timeout)
    }

    fn sink_reports(&self) -> Vec<(String, SinkReport)> {
        let mut reports = Vec::new();
        for handle in &self.pipeline.channels {
            for sink in &handle.wiring.read().sinks {
                reports.extend((sink.lock().report.clone()).map(|it| (handle.name.clone(), it)));
            }
        }
        reports
    }

    fn set_group(&self, views: BTreeMap<String, Arc<GroupView>>) {
        self.pipeline.meter.lock().group = Some(views);
    }
}

//! How far event time has come on every input that is still active.
//!
//! - It is known only while the agent has nothing left to read: in a backlog, an input that has
//!   not been heard from yet may be far behind the others.
//! - An event dated after the agent's clock says nothing about time.
//! - An input's time leaps by more than a day only when two events in a row agree.
//! - A silent input is dropped. With none left, event time is the agent's clock.

use std::collections::BTreeMap;
use std::time::Duration;

use flumewasm_event::{Batch, Event, Outlet};
use serde::{Deserialize, Serialize};

const NOTE: &str = "inputs";
const NOTE_VERSION: u32 = 1;
const LEAP_MS: i64 = 86_400_000;
/// How far a sender's clock may be ahead of ours.
const SKEW_MS: i64 = 60_000;
/// The note is rewritten at most this often, unless an input comes or goes.
const SAVE_EVERY_MS: i64 = 30_000;
/// Past this, the input that was heard from least recently is dropped.
const MAX_INPUTS: usize = 20_000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Input {
    time_ms: Option<i64>,
    heard_ms: i64,
    /// The last event's time, if that was a leap.
    #[serde(skip)]
    leap_ms: Option<i64>,
}

/// Stored as JSON.
#[derive(Default, Serialize, Deserialize)]
struct Inputs {
    version: u32,
    inputs: BTreeMap<String, Input>,
}

pub(crate) struct Watermark {
    known: Inputs,
    idle_ms: i64,
    /// The inputs of the batch being written, by stream id.
    current: Vec<Option<Input>>,
    /// When the note should next be written, if it is out of date.
    save_at_ms: Option<i64>,
}

impl Watermark {
    pub(crate) fn load(outlet: &dyn Outlet, idle: Duration) -> Self {
        let note = outlet.notes().remove(NOTE);
        let known = note.and_then(|note| serde_json::from_slice::<Inputs>(&note).ok());
        let known = known.filter(|known| known.version == NOTE_VERSION);
        Self {
            known: Inputs {
                version: NOTE_VERSION,
                ..known.unwrap_or_default()
            },
            idle_ms: idle.as_millis() as i64,
            current: Vec::new(),
            save_at_ms: None,
        }
    }

    pub(crate) fn begin_batch(&mut self, batch: &Batch) {
        self.current.clear();
        self.current.resize(batch.parts().streams.len(), None);
    }

    #[inline]
    pub(crate) fn observe(&mut self, event: Event<'_>, ms: i64, now_ms: i64) {
        let known = || {
            self.known
                .inputs
                .get(event.stream())
                .copied()
                .unwrap_or_default()
        };
        let input = self.current[event.origin().stream.0 as usize].get_or_insert_with(known);
        input.heard_ms = now_ms;
        if ms > now_ms + SKEW_MS {
            return;
        }
        if let Some(leap) = input.leap_ms.take() {
            input.time_ms = input.time_ms.max(Some(leap.min(ms)));
        }
        match input.time_ms {
            Some(time) if ms <= time + LEAP_MS => input.time_ms = Some(time.max(ms)),
            _ => input.leap_ms = Some(ms),
        }
    }

    pub(crate) fn end_batch(&mut self, batch: &Batch, now_ms: i64) {
        let inputs = &mut self.known.inputs;
        for (name, input) in batch.parts().streams.iter().zip(self.current.drain(..)) {
            let Some(input) = input else { continue };
            if let Some(known) = inputs.get_mut(name) {
                *known = input;
                self.save_at_ms
                    .get_or_insert(now_ms + SAVE_EVERY_MS.min(self.idle_ms / 2));
            } else {
                inputs.insert(name.clone(), input);
                self.save_at_ms = Some(now_ms);
            }
        }
        if inputs.len() > MAX_INPUTS {
            let mut heard: Vec<i64> = inputs.values().map(|input| input.heard_ms).collect();
            let (_, &mut oldest, _) = heard.select_nth_unstable(MAX_INPUTS / 16);
            inputs.retain(|_, input| input.heard_ms > oldest);
        }
    }

    /// The time that every active input has reached. Call it only when there is no backlog.
    pub(crate) fn reached(&mut self, now_ms: i64) -> Option<i64> {
        let inputs = &mut self.known.inputs;
        let before = inputs.len();
        inputs.retain(|_, input| now_ms - input.heard_ms < self.idle_ms);
        if inputs.len() < before {
            self.save_at_ms = Some(now_ms);
        }
        let times = inputs.values().map(|input| input.time_ms);
        times.chain([Some(now_ms)]).min().flatten()
    }

    /// Writes the note, if it is due by `now_ms`.
    pub(crate) fn save(&mut self, outlet: &dyn Outlet, now_ms: i64) -> anyhow::Result<()> {
        if self.save_at_ms.take_if(|at| *at <= now_ms).is_some() {
            outlet.note(vec![(NOTE.into(), Some(serde_json::to_vec(&self.known)?))])?;
        }
        Ok(())
    }
}

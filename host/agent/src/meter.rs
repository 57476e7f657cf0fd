//! What one source or sink has done, and what ails it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use flumewasm_event::{dead_letters, now_ms};
use parking_lot::{Mutex, MutexGuard};

use crate::status::{Fault, Totals};

/// A lasting complaint is logged again this often.
const REMINDER: Duration = Duration::from_secs(30);

/// Complaints that differ are still logged no closer than this.
const SPACING: Duration = Duration::from_secs(1);

/// How many destinations are told apart in the summary.
const MAX_PLACES: usize = 1000;

/// Keeps a repeated message from flooding the log.
#[derive(Default)]
pub(crate) struct Throttle(Option<(Instant, String)>);

impl Throttle {
    pub fn admits(&mut self, message: &str) -> bool {
        let recent = |(at, last): &(Instant, String)| {
            at.elapsed() < if last == message { REMINDER } else { SPACING }
        };
        let admitted = !self.0.as_ref().is_some_and(recent);
        if admitted {
            self.0 = Some((Instant::now(), message.to_owned()));
        }
        admitted
    }
}

#[derive(Default)]
pub(crate) struct Readout {
    pub totals: Totals,
    pub counters: BTreeMap<String, u64>,
    /// `None` until the source has looked.
    pub lag: Option<u64>,
    /// The source has submitted all that its input held then.
    pub caught_up: Option<Instant>,
    /// What keeps it from working now.
    pub fault: Option<Fault>,
    pub last_error: Option<Fault>,
    /// Why a source may not submit now.
    pub held: Option<Fault>,
    /// Events published, by destination.
    pub places: BTreeMap<String, u64>,
    pub ended: bool,
    faults: Throttle,
    holds: Throttle,
    letters: Throttle,
}

impl Readout {
    /// A source whose input is idle has no events with which to show that it has recovered. One
    /// that has not recovered keeps complaining.
    pub fn recent_fault(&self) -> Option<&Fault> {
        let recent = |error: &Fault| now_ms() - error.since_ms < 2 * REMINDER.as_millis() as i64;
        self.fault
            .as_ref()
            .filter(|_| self.last_error.as_ref().is_some_and(recent))
    }
}

/// It outlives restarts of its component, so that totals only grow.
pub(crate) struct Meter {
    kind: &'static str,
    pub name: String,
    readout: Mutex<Readout>,
}

/// A character, or the escape for a control character.
pub(crate) fn escaped(c: char) -> impl Iterator<Item = char> {
    let escape = c.is_control().then(|| c.escape_default());
    escape
        .into_iter()
        .flatten()
        .chain((!c.is_control()).then_some(c))
}

/// Text for one line of a log or terminal, whatever an event or a server put into it.
pub fn one_line(text: &str) -> String {
    text.chars().take(2000).flat_map(escaped).collect()
}

fn renew(fault: &mut Option<Fault>, message: &str) {
    let since_ms = fault.as_ref().map_or_else(now_ms, |fault| fault.since_ms);
    *fault = Some(Fault {
        message: message.to_owned(),
        since_ms,
    });
}

impl Meter {
    pub fn new(kind: &'static str, name: &str) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            readout: Mutex::default(),
        }
    }

    pub fn read(&self) -> MutexGuard<'_, Readout> {
        self.readout.lock()
    }

    pub fn count(&self, counter: &str, amount: u64) {
        *self.read().counters.entry(counter.to_owned()).or_default() += amount;
    }

    pub fn fault(&self, fault: &anyhow::Error) {
        let message = one_line(&format!("{fault:#}"));
        let mut readout = self.read();
        readout.totals.faults += 1;
        renew(&mut readout.fault, &message);
        if readout.faults.admits(&message) {
            tracing::warn!("{} `{}`: {message}", self.kind, self.name);
        }
        readout.last_error = Some(Fault {
            message,
            since_ms: now_ms(),
        });
    }

    /// Events flow, so whatever was wrong has passed.
    pub fn flowing(&self) {
        let mut readout = self.read();
        readout.held = None;
        if readout.fault.take().is_some() && readout.faults.admits("") {
            tracing::info!("{} `{}` works again", self.kind, self.name);
        }
    }

    /// Back-pressure is how a busy pipeline runs, so only a hold that lasts is logged.
    pub fn hold(&self, why: &str) {
        let message = one_line(why);
        let mut readout = self.read();
        renew(&mut readout.held, &message);
        if readout.held.as_ref().is_some_and(Fault::has_lasted) && readout.holds.admits("") {
            tracing::warn!("{} `{}` is held back: {message}", self.kind, self.name);
        }
    }

    pub fn dead_letters(&self, count: usize, a_reason: &str) {
        let mut readout = self.read();
        readout.totals.dead_lettered += count as u64;
        if readout.letters.admits("") {
            tracing::warn!(
                "{} `{}` has made {} so far (see `flumewasm dead-letters list`); the latest: {}",
                self.kind,
                self.name,
                dead_letters(readout.totals.dead_lettered),
                one_line(a_reason)
            );
        }
    }

    pub fn published_at(&self, place: String, events: u64) {
        let places = &mut self.read().places;
        let known = places.len() < MAX_PLACES || places.contains_key(&place);
        *places
            .entry(if known { place } else { "elsewhere".into() })
            .or_default() += events;
    }
}

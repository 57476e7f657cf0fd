//! Checks a new version against the last good one, on the events where a mistake would hurt.
//!
//! The previous version sees only what the new one fails or drops, so probation costs a plugin
//! that does neither nothing.

use std::time::Instant;

use flumewasm_config::model::plugin;
use flumewasm_event::Batch;

use crate::ProbationStatus;
use crate::runner::{Halt, Runner};
use crate::verdicts::{Verdict, Verdicts};

pub struct Probation {
    pub previous: Runner,
    began: Instant,
    events: u64,
    disputed: u64,
}

pub enum Finding {
    /// The indexes, ascending, of events that it dropped and the previous version keeps.
    Disputes(Vec<usize>),
    /// It fails where the previous version does not, for this reason.
    Regression(String),
}

impl Probation {
    pub fn new(mut previous: Runner) -> Self {
        previous.understudy = true;
        Self {
            previous,
            began: Instant::now(),
            events: 0,
            disputed: 0,
        }
    }

    /// The previous version's opinion of `verdicts`, or `None` if it was interrupted.
    pub fn review(
        &mut self,
        batch: &Batch,
        verdicts: &Verdicts,
        interrupted: &dyn Fn() -> bool,
    ) -> Option<Finding> {
        let is_suspect = |v: &Verdict<'_>| matches!(v, Verdict::Drop | Verdict::Failed(_));
        let mut disputes = Vec::new();
        if verdicts.iter().any(|verdict| is_suspect(&verdict)) {
            // On a diet of nothing but poison, a sound version would seem broken.
            let everything = !self.previous.has_passed_an_event();
            let all = verdicts.iter().enumerate();
            let shown: Vec<_> = all.filter(|(_, v)| everything || is_suspect(v)).collect();
            let mut events = batch.empty_like();
            for &(index, _) in &shown {
                events.push_event(batch.event(index));
            }
            let opinions = match self.previous.judge(&events, interrupted) {
                Ok(opinions) => opinions,
                Err(Halt::Broken(_)) => Verdicts::default(),
                Err(Halt::Interrupted) => return None,
            };
            for ((index, new), old) in shown.into_iter().zip(opinions.iter()) {
                match (new, old) {
                    (_, Verdict::Failed(_)) => {}
                    (Verdict::Failed(reason), _) => {
                        return Some(Finding::Regression(reason.to_owned()));
                    }
                    (Verdict::Drop, old) if old.passes() => disputes.push(index),
                    _ => {}
                }
            }
        }
        self.events += batch.len() as u64;
        self.disputed += disputes.len() as u64;
        Some(Finding::Disputes(disputes))
    }

    /// A version whose drops have jumped stays on probation until the operator decides.
    pub fn is_served(&self, terms: plugin::Probation) -> bool {
        self.events >= terms.events
            && self.began.elapsed() >= terms.time.0
            && !self.status().drops_jumped
    }

    pub fn status(&self) -> ProbationStatus {
        ProbationStatus {
            previous: self.previous.version.hash().to_owned(),
            events: self.events,
            disputed_drops: self.disputed,
            drops_jumped: self.disputed * 10 > self.events,
        }
    }
}

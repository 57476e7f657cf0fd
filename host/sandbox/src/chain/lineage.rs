//! Applies each step's verdicts, and follows every event back to the one that the source read.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem;

use flumewasm_event::{Batch, Letter};

use crate::guest::one_line;
use crate::hash::short;
use crate::settings::OnFailure;
use crate::status::EventCounts;
use crate::verdicts::{BATCH_OVERFLOWS, Verdict, Verdicts};

/// What a chain made of a batch.
#[derive(Debug, Default)]
pub struct Intercepted {
    /// `None` if the input passed unchanged.
    pub batch: Option<Batch>,
    pub letters: Vec<Letter>,
    /// Input events of which nothing is left.
    pub dropped: u64,
    /// Output events beyond the first that came of each input event.
    pub added: u64,
}

/// One step's verdicts on the events in flight, and the version that gave them.
pub struct StepVerdicts<'a> {
    pub plugin: &'a str,
    pub hash: &'a str,
    pub verdicts: &'a Verdicts,
    /// Events that it dropped on probation and that the previous version keeps, ascending.
    pub disputes: &'a [usize],
    pub on_failure: OnFailure,
}

/// Which input event each event in flight came from.
pub struct Lineage {
    /// Per event in flight, an index into the input. It never descends, and is empty while the
    /// events in flight are the input itself.
    originals: Vec<u32>,
    next: Vec<u32>,
    /// Per event that the last step passed on, the one that it was given with the same body.
    body_sources: Vec<Option<u32>>,
    refused: BTreeMap<u32, Letter>,
    /// Events that come after this much of a step's output are refused.
    max_output_bytes: usize,
}

impl Lineage {
    pub fn new(max_output_bytes: usize) -> Self {
        Self {
            originals: Vec::new(),
            next: Vec::new(),
            body_sources: Vec::new(),
            refused: BTreeMap::new(),
            max_output_bytes,
        }
    }

    /// Forgets the last batch.
    pub fn clear(&mut self) {
        self.originals.clear();
        self.refused.clear();
    }

    /// Begins to follow the events of `input`, which a step is about to change.
    pub fn begin(&mut self, input: &Batch) {
        self.originals.clear();
        self.originals.extend(0..input.len() as u32);
    }

    /// Identifies an event in flight by the input event that it came from. Its content would not
    /// do, since earlier steps may add a time or an id that differs when the batch is offered again.
    pub fn identity(&self, input: &Batch, index: usize) -> u64 {
        let (original, sibling) = self.originals.get(index).map_or((index, 0), |&original| {
            let first = self.originals.partition_point(|&it| it < original);
            (original as usize, index - first)
        });
        let (event, mut hasher) = (input.event(original), DefaultHasher::new());
        (original, sibling, event.body()).hash(&mut hasher);
        for header in event.headers() {
            header.hash(&mut hasher);
        }
        hasher.finish()
    }

    /// Writes to `output` what becomes of `batch`, which descends from `input`.
    pub fn apply(
        &mut self,
        input: &Batch,
        batch: &Batch,
        step: &StepVerdicts<'_>,
        output: &mut Batch,
    ) -> EventCounts {
        let StepVerdicts {
            plugin,
            hash,
            verdicts,
            disputes,
            on_failure,
        } = *step;
        let refuse = |refused: &mut BTreeMap<u32, Letter>, original: u32, reason: &str| {
            refused.entry(original).or_insert_with(|| Letter {
                plugin: Some(plugin.to_owned()),
                plugin_hash: Some(hash.to_owned()),
                ..Letter::new(input.event(original as usize), reason)
            });
        };

        let refused_before = self.refused.len();
        let mut counts = EventCounts::default();
        self.next.clear();
        self.body_sources.clear();
        for (index, verdict) in verdicts.iter().enumerate() {
            let (event, original) = (batch.event(index), self.originals[index]);
            let body_source = (!verdict.replaces_body()).then_some(index as u32);
            match verdict {
                Verdict::Keep | Verdict::Change(_) if output.size() > self.max_output_bytes => {
                    counts.failed += 1;
                    refuse(&mut self.refused, original, BATCH_OVERFLOWS);
                }
                Verdict::Keep | Verdict::Change(_) => verdict.apply(event, output),
                Verdict::Drop if disputes.binary_search(&index).is_ok() => {
                    counts.rejected += 1;
                    let reason = format!(
                        "dropped by version {} on probation, but the previous version keeps it",
                        short(hash)
                    );
                    refuse(&mut self.refused, original, &reason);
                }
                Verdict::Drop => counts.dropped += 1,
                // A tombstone has no body that anyone could mend, and its deletion must arrive.
                Verdict::Reject(_) if event.is_tombstone() => output.push_event(event),
                Verdict::Reject(reason) => {
                    counts.rejected += 1;
                    let reason = one_line(&String::from_utf8_lossy(reason));
                    refuse(&mut self.refused, original, &reason);
                }
                Verdict::Failed(reason) => {
                    counts.failed += 1;
                    match on_failure {
                        OnFailure::DeadLetter => refuse(&mut self.refused, original, reason),
                        OnFailure::Pass => output.push_event(event),
                        OnFailure::Drop => {}
                    }
                }
            }
            self.next.resize(output.len(), original);
            self.body_sources.resize(output.len(), body_source);
        }
        mem::swap(&mut self.originals, &mut self.next);
        if self.refused.len() > refused_before {
            self.withhold_siblings(output);
        }
        counts.received = batch.len() as u64;
        counts.passed_on = output.len() as u64;
        counts
    }

    /// For each event of the last [`apply`](Self::apply)'s output, the event of its batch whose body
    /// it has, unless that is new.
    pub fn body_sources(&self) -> impl Iterator<Item = Option<usize>> {
        (self.body_sources.iter()).map(|source| source.map(|index| index as usize))
    }

    /// Makes dead letters of the originals of some events of `output`, given by index with a reason.
    pub fn refuse_all(&mut self, input: &Batch, events: Vec<(usize, String)>, output: &mut Batch) {
        for (index, reason) in events {
            let original = self.originals[index];
            let letter = || Letter::new(input.event(original as usize), reason);
            self.refused.entry(original).or_insert_with(letter);
        }
        self.withhold_siblings(output);
    }

    fn withhold_siblings(&mut self, output: &mut Batch) {
        let is_refused = |original: &u32| self.refused.contains_key(original);
        let survives = |original: &u32| self.originals.binary_search(original).is_ok();
        if !self.refused.keys().any(survives) {
            return;
        }
        let mut rest = output.empty_like();
        for (event, original) in output.iter().zip(&self.originals) {
            if !is_refused(original) {
                rest.push_event(event);
            }
        }
        let mut originals = self.originals.iter();
        (self.body_sources).retain(|_| originals.next().is_some_and(|it| !is_refused(it)));
        self.originals.retain(|original| !is_refused(original));
        *output = rest;
    }

    /// Accounts for every event of `input`, once `output` has passed the last step.
    pub fn settle(&mut self, input: &Batch, output: Batch) -> Intercepted {
        let letters: Vec<Letter> = mem::take(&mut self.refused).into_values().collect();
        let survivors = self.originals.chunk_by(|a, b| a == b).count();
        Intercepted {
            dropped: (input.len() - survivors - letters.len()) as u64,
            added: (output.len() - survivors) as u64,
            batch: Some(output),
            letters,
        }
    }
}

#[cfg(test)]
mod tests {
    use flumewasm_event::Origin;

    use super::*;
    use crate::verdicts::code;

    #[test]
    fn events_behind_the_limit_of_a_batchs_output_are_dead_letters_as_they_were_read() {
        let (mut input, mut verdicts) = (Batch::new(), Verdicts::default());
        let stream = input.stream("s");
        for offset in 0..4 {
            input.push(Origin { stream, offset }, b"small");
            verdicts.codes.push(code::EDIT | code::NEW_BODY);
            verdicts.push_entry([], &[b'x'; 1000]);
        }
        let step = StepVerdicts {
            plugin: "p",
            hash: "abc",
            verdicts: &verdicts,
            disputes: &[],
            on_failure: OnFailure::Drop,
        };

        let (mut lineage, mut output) = (Lineage::new(1500), input.empty_like());
        lineage.begin(&input);
        let counts = lineage.apply(&input, &input, &step, &mut output);
        let intercepted = lineage.settle(&input, output);

        assert_eq!((counts.passed_on, counts.failed), (2, 2));
        assert_eq!((intercepted.dropped, intercepted.letters.len()), (0, 2));
        for (letter, offset) in intercepted.letters.iter().zip(2..) {
            assert_eq!((letter.offset, &*letter.body), (offset, &b"small"[..]));
            assert_eq!(letter.reason, BATCH_OVERFLOWS);
        }
    }
}

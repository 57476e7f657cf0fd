//! Applies verdicts that leave every event in its place, a whole buffer at a time.
//!
//! Most batches get such verdicts. The result is always what [`Verdict::apply`] would make of them.
//!
//! [`Verdict::apply`]: crate::verdicts::Verdict::apply

use std::mem;
use std::ops::Range;

use flumewasm_event::Columns;

use crate::verdicts::{MAX_OUTPUT_BYTES, Verdicts, code, columns_size};

/// Verdicts that only keep and edit, and that replace every body or none.
pub struct OneForOne<'a> {
    verdicts: &'a mut Verdicts,
    input: &'a Columns,
    /// The bits that all the codes have.
    in_all: u8,
}

impl<'a> OneForOne<'a> {
    pub fn new(verdicts: &'a mut Verdicts, input: &'a Columns) -> Option<Self> {
        // With no early exit, these loops compile to vector instructions.
        let codes = || verdicts.codes.iter().copied();
        let is_other = |code: u8| code != code::KEEP && code & code::EDIT == 0;
        let has_others = codes().fold(false, |seen, code| seen | is_other(code));
        let in_any = codes().fold(0, |in_any, code| in_any | code);
        let in_all = codes().fold(u8::MAX, |in_all, code| in_all & code);
        let applies = !has_others
            && (in_any ^ in_all) & code::NEW_BODY == 0
            && columns_size(input) + columns_size(&verdicts.entries) <= MAX_OUTPUT_BYTES;
        applies.then_some(Self {
            verdicts,
            input,
            in_all,
        })
    }

    pub fn replaces_bodies(&self) -> bool {
        self.in_all & code::NEW_BODY != 0
    }

    /// Makes the output in the memory of `output`. New bodies are not even copied.
    pub fn apply(self, mut output: Columns) -> Columns {
        self.merge_headers(&mut output);
        if self.replaces_bodies() {
            output.bodies = mem::take(&mut self.verdicts.entries.bodies);
            output.body_ends = mem::take(&mut self.verdicts.entries.body_ends);
        } else {
            output.bodies.clone_from(&self.input.bodies);
            output.body_ends.clone_from(&self.input.body_ends);
        }
        output
    }

    fn merge_headers(&self, output: &mut Columns) {
        output.header_text.clear();
        output.text_ends.clear();
        output.header_ends.clear();
        let (mut events, mut entries) = (runs(self.input), runs(&self.verdicts.entries));
        for &code in &self.verdicts.codes {
            let own = events.next().filter(|_| code & code::ALL_HEADERS == 0);
            let set = (code != code::KEEP).then(|| entries.next()).flatten();
            let (own, set) = (own.unwrap_or_default(), set.unwrap_or_default());
            if may_repeat_a_name(own, set) {
                own.copy_all_but(output, |_, name| set.names().any(|it| it == name));
                set.copy_all_but(output, |at, name| {
                    set.names().skip(at + 1).any(|it| it == name)
                });
            } else {
                own.copy_to(output);
                set.copy_to(output);
            }
            output.header_ends.push(output.text_ends.len() as u32 / 2);
        }
    }
}

/// Consecutive headers.
#[derive(Clone, Copy, Default)]
struct Run<'a> {
    /// That of their whole batch.
    text: &'a str,
    start: u32,
    /// For each, where its name and its value end.
    ends: &'a [[u32; 2]],
}

/// The headers of each event.
fn runs(columns: &Columns) -> impl Iterator<Item = Run<'_>> {
    let (text, all) = (&*columns.header_text, columns.text_ends.as_chunks().0);
    let (mut first, mut next_start) = (0, 0);
    columns.header_ends.iter().map(move |&end| {
        let ends: &[[u32; 2]] = &all[mem::replace(&mut first, end as usize)..end as usize];
        let start = next_start;
        next_start = ends.last().map_or(start, |last| last[1]);
        Run { text, start, ends }
    })
}

impl<'a> Run<'a> {
    #[inline]
    fn name_ranges(self) -> impl Iterator<Item = Range<usize>> {
        let mut start = self.start;
        let ends = self.ends.iter();
        ends.map(move |&[name, value]| mem::replace(&mut start, value) as usize..name as usize)
    }

    #[inline]
    fn names(self) -> impl Iterator<Item = &'a [u8]> {
        self.name_ranges().map(|name| &self.text.as_bytes()[name])
    }

    #[inline]
    fn copy_to(self, output: &mut Columns) {
        if let Some(&[_, end]) = self.ends.last() {
            let base = output.header_text.len() as u32;
            (output.header_text).push_str(&self.text[self.start as usize..end as usize]);
            let ends = self.ends.as_flattened().iter();
            (output.text_ends).extend(ends.map(|end| base + (end - self.start)));
        }
    }

    /// `is_left_out` gets each header's place and name.
    fn copy_all_but(self, output: &mut Columns, is_left_out: impl Fn(usize, &[u8]) -> bool) {
        for (place, name) in self.name_ranges().enumerate() {
            let (start, ends) = (name.start as u32, &self.ends[place..=place]);
            if !is_left_out(place, &self.text.as_bytes()[name]) {
                Self {
                    start,
                    ends,
                    ..self
                }
                .copy_to(output);
            }
        }
    }
}

/// Tells most names apart by their length and their last byte, with no comparison.
#[inline]
fn may_repeat_a_name(own: Run<'_>, set: Run<'_>) -> bool {
    let bit = |name: &[u8]| {
        let last = name.last().copied().unwrap_or(0);
        1_u128 << ((name.len() * 27 + usize::from(last)) % 128)
    };
    let mut seen = own.names().fold(0, |seen, name| seen | bit(name));
    let mut bits = set.names().map(bit);
    bits.any(|bit| {
        let before = seen;
        seen |= bit;
        seen == before
    })
}

#[cfg(test)]
mod tests {
    use flumewasm_event::{Batch, Origin};
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, ..Default::default() })]

        #[test]
        fn whole_buffers_are_what_applying_each_verdict_gives(
            events in vec((btree_set("[aé]{0,2}", 0..3), 0u8..9, vec("[aé]{0,2}", 0..4)), 1..4),
        ) {
            let (mut input, mut verdicts) = (Batch::new(), Verdicts::default());
            let stream = input.stream("s");
            for (own, code, set) in &events {
                for name in own {
                    input.add_header(name, "own");
                }
                input.push(Origin { stream, offset: 0 }, b"own");
                verdicts.codes.push(*code);
                match *code {
                    code::KEEP | code::DROP | code::FAILED => continue,
                    code::REPLACE => verdicts.replace_counts.push(1),
                    _ => {}
                }
                verdicts.push_entry(set.iter().map(|name| &**name).zip(["1", "", "333"]), b"new");
            }
            let mut applied = input.empty_like();
            for (verdict, event) in verdicts.iter().zip(input.iter()) {
                verdict.apply(event, &mut applied);
            }

            let all_among = |codes: &[u8]| events.iter().all(|event| codes.contains(&event.1));
            let whole = OneForOne::new(&mut verdicts, input.columns());
            prop_assert_eq!(whole.is_some(), all_among(&[0, 4, 6]) || all_among(&[5, 7]));
            if let Some(whole) = whole {
                prop_assert_eq!(&whole.apply(input.columns().clone()), applied.columns());
            }
        }
    }
}

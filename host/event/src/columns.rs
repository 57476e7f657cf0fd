//! The bodies and headers of events, in the flat layout that also crosses into plugins.
//!
//! Item `i` of a buffer runs from end offset `i - 1` (or 0) to end offset `i`.

use std::ops::Range;

/// The bodies and headers of a batch: all that a plugin sees.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns {
    pub bodies: Vec<u8>,
    /// Per event, where its body ends in `bodies`.
    pub body_ends: Vec<u32>,
    /// Every header's name and then its value.
    pub header_text: String,
    /// Per header, where its name ends and then where its value ends in `header_text`.
    pub text_ends: Vec<u32>,
    /// Per event, how many headers it and all events before it have.
    pub header_ends: Vec<u32>,
}

/// Buffers whose offsets do not describe a batch.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

#[inline]
pub(crate) fn span(ends: &[u32], index: usize) -> Range<usize> {
    let start = index.checked_sub(1).map_or(0, |before| ends[before]);
    start as usize..ends[index] as usize
}

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Result<(), Malformed> {
    holds.then_some(()).ok_or(Malformed(otherwise))
}

pub(crate) fn covers(ends: &[u32], length: usize) -> bool {
    ends.is_sorted() && ends.last().map_or(0, |&end| end as usize) == length
}

/// Appends the ends of `items` to `to`, moved to follow its own. Returns what those items span.
fn extend_ends(to: &mut Vec<u32>, ends: &[u32], items: Range<usize>) -> Range<usize> {
    let before = |index: usize| ends[..index].last().copied().unwrap_or(0);
    let (start, end) = (before(items.start), before(items.end));
    let base = to.last().copied().unwrap_or(0);
    to.extend(ends[items].iter().map(|own| base + (own - start)));
    start as usize..end as usize
}

impl Columns {
    /// Appends some of the events in `other`, with one copy for each buffer.
    pub fn extend_from(&mut self, other: &Self, events: Range<usize>) {
        let bodies = extend_ends(&mut self.body_ends, &other.body_ends, events.clone());
        self.bodies.extend_from_slice(&other.bodies[bodies]);
        let headers = extend_ends(&mut self.header_ends, &other.header_ends, events);
        let texts = 2 * headers.start..2 * headers.end;
        let text = extend_ends(&mut self.text_ends, &other.text_ends, texts);
        self.header_text.push_str(&other.header_text[text]);
    }

    /// Checks buffers from outside. [`body`](Self::body) and [`headers`](Self::headers) cannot
    /// panic afterwards, for any index below the number of events.
    pub fn validate(&self) -> Result<(), Malformed> {
        require(
            self.header_ends.len() == self.body_ends.len(),
            "header-ends and body-ends differ in length",
        )?;
        require(
            covers(&self.body_ends, self.bodies.len()),
            "body-ends must ascend to the length of bodies",
        )?;
        require(
            self.text_ends.len().is_multiple_of(2)
                && covers(&self.header_ends, self.text_ends.len() / 2),
            "header-ends must ascend to half the length of text-ends",
        )?;
        require(
            covers(&self.text_ends, self.header_text.len()),
            "text-ends must ascend to the length of header-text",
        )?;
        let on_boundary = |&end: &u32| self.header_text.is_char_boundary(end as usize);
        require(
            self.text_ends.iter().all(on_boundary),
            "text-ends splits a character",
        )
    }

    #[inline]
    pub fn body(&self, index: usize) -> &[u8] {
        &self.bodies[span(&self.body_ends, index)]
    }

    #[inline]
    pub fn headers(&self, index: usize) -> Headers<'_> {
        Headers {
            columns: self,
            range: span(&self.header_ends, index),
        }
    }

    /// The headers added since the last event was finished.
    #[inline]
    fn open_headers(&self) -> Range<usize> {
        self.header_ends.last().map_or(0, |&end| end as usize)..self.text_ends.len() / 2
    }

    /// Which of `headers` has this name. Most are ruled out by their length alone.
    #[inline]
    fn find_header(&self, headers: Range<usize>, name: &[u8]) -> Option<usize> {
        let (first, text) = (2 * headers.start, self.header_text.as_bytes());
        let mut start = first.checked_sub(1).map_or(0, |at| self.text_ends[at]) as usize;
        let (ends, _) = self.text_ends[first..2 * headers.end].as_chunks();
        let place = ends.iter().position(|&[name_end, value_end]| {
            let own = std::mem::replace(&mut start, value_end as usize)..name_end as usize;
            own.end - own.start == name.len() && text[own] == *name
        });
        Some(headers.start + place?)
    }

    #[inline]
    pub(crate) fn header(&self, index: usize, name: &str) -> Option<&str> {
        let header = self.find_header(span(&self.header_ends, index), name.as_bytes())?;
        Some(&self.header_text[span(&self.text_ends, 2 * header + 1)])
    }

    pub(crate) fn clear(&mut self) {
        self.bodies.clear();
        self.body_ends.clear();
        self.header_text.clear();
        self.text_ends.clear();
        self.header_ends.clear();
    }

    /// Finishes an event, with the headers added since the last one.
    #[inline]
    pub(crate) fn push(&mut self, body: &[u8]) {
        self.bodies.extend_from_slice(body);
        self.body_ends.push(self.bodies.len() as u32);
        self.header_ends.push(self.text_ends.len() as u32 / 2);
    }

    #[inline]
    pub(crate) fn add_header(&mut self, name: &str, value: &str) {
        for text in [name, value] {
            self.header_text.push_str(text);
            self.text_ends.push(self.header_text.len() as u32);
        }
    }

    #[inline]
    pub(crate) fn add_headers(&mut self, headers: Headers<'_>) {
        let (text, ends) = headers.block();
        let Some(&last) = ends.last() else { return };
        self.header_text.push_str(text);
        let end = self.header_text.len() as u32;
        let moved = ends.iter().map(|own| end - (last - own));
        self.text_ends.extend(moved);
    }

    #[inline]
    pub(crate) fn set_header(&mut self, name: &str, value: &str) {
        if let Some(earlier) = self.find_header(self.open_headers(), name.as_bytes()) {
            self.remove_open_header(earlier);
        }
        self.add_header(name, value);
    }

    #[inline]
    pub(crate) fn set_headers(&mut self, headers: Headers<'_>) {
        let before = self.open_headers();
        self.add_headers(headers);
        let mut next = before.end;
        while next < self.text_ends.len() / 2 {
            let name = &self.header_text.as_bytes()[span(&self.text_ends, 2 * next)];
            match self.find_header(before.start..next, name) {
                Some(earlier) => self.remove_open_header(earlier),
                None => next += 1,
            }
        }
    }

    fn remove_open_header(&mut self, header: usize) {
        let start = span(&self.text_ends, 2 * header).start;
        let end = self.text_ends[2 * header + 1] as usize;
        self.header_text.replace_range(start..end, "");
        self.text_ends.drain(2 * header..2 * header + 2);
        for later in &mut self.text_ends[2 * header..] {
            *later -= (end - start) as u32;
        }
    }
}

/// The headers of one event, as names and values.
#[derive(Clone)]
pub struct Headers<'a> {
    columns: &'a Columns,
    range: Range<usize>,
}

impl<'a> Headers<'a> {
    /// The names and values run together, and the end offsets that part them.
    #[inline]
    pub(crate) fn block(&self) -> (&'a str, &'a [u32]) {
        let Self { columns, range } = self;
        let ends = &columns.text_ends[2 * range.start..2 * range.end];
        match ends.last() {
            None => ("", ends),
            Some(&end) => {
                let start = span(&columns.text_ends, 2 * range.start).start;
                (&columns.header_text[start..end as usize], ends)
            }
        }
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a str, &'a str);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let name = 2 * self.range.next()?;
        let text = |index| &self.columns.header_text[span(&self.columns.text_ends, index)];
        Some((text(name), text(name + 1)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.range.size_hint()
    }
}

impl ExactSizeIterator for Headers<'_> {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Batch, Origin};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn runs_of_events_copied_at_once_are_those_events(
            events in prop::collection::vec((prop::collection::vec(("[aé]{0,1}", "[0-9]{0,2}"), 0..3), "[a-z]{0,3}"), 0..5),
            runs in prop::collection::vec((0usize..6, 0usize..6), 0..3),
        ) {
            let build = |events: &[(Vec<(String, String)>, String)]| {
                let mut batch = Batch::new();
                let origin = Origin { stream: batch.stream("s"), offset: 0 };
                for (headers, body) in events {
                    headers.iter().for_each(|(name, value)| batch.add_header(name, value));
                    batch.push(origin, body.as_bytes());
                }
                batch.into_parts().columns
            };
            let (mut copied, mut expected) = (Columns::default(), Vec::new());
            for (a, b) in runs {
                let run = a.min(b).min(events.len())..a.max(b).min(events.len());
                copied.extend_from(&build(&events), run.clone());
                expected.extend_from_slice(&events[run]);
            }

            prop_assert_eq!(&copied, &build(&expected));
        }

        #[test]
        fn columns_that_validate_account_for_every_byte(
            bodies in prop::collection::vec(any::<u8>(), 0..2),
            header_text in "[aé]{0,1}",
            ends in prop::collection::vec((0u32..2, 0u32..2), 0..3),
            text_ends in prop::collection::vec(0u32..3, 0..3),
        ) {
            let (body_ends, header_ends) = ends.into_iter().unzip();
            let columns = Columns { bodies, body_ends, header_text, text_ends, header_ends };
            if columns.validate().is_ok() {
                let events = 0..columns.body_ends.len();
                let bodies: Vec<u8> = events.clone().flat_map(|i| columns.body(i).to_vec()).collect();
                let text: String = events.flat_map(|i| columns.headers(i)).flat_map(|(n, v)| [n, v]).collect();
                prop_assert_eq!((bodies, text), (columns.bodies, columns.header_text));
            }
        }
    }
}

//! What a plugin decided about each event of a batch, in the WIT's packed form.
//!
//! Once [`Verdicts::validate`] has passed, nothing here can panic on what a guest returned.

use std::collections::BTreeMap;
use std::ops::Range;

use flumewasm_event::limits::{MAX_BATCH_BYTES, MAX_HEADERS};
use flumewasm_event::{Batch, Columns, Event, Malformed};
use flumewasm_settings::Size;

/// The most that the plugins may make of one batch, which is stored as one record.
pub const MAX_OUTPUT_BYTES: usize = MAX_BATCH_BYTES / 2;
pub const BATCH_OVERFLOWS: &str = "the plugins made over 512 MiB of the events before this one in \
    its batch; replay it, and lower the source's `batch-size`";

/// The WIT's verdict codes.
pub mod code {
    pub const KEEP: u8 = 0;
    pub const DROP: u8 = 1;
    pub const REJECT: u8 = 2;
    pub const REPLACE: u8 = 3;
    pub const EDIT: u8 = 4;
    /// Added to `EDIT`.
    pub const NEW_BODY: u8 = 1;
    /// Added to `EDIT`.
    pub const ALL_HEADERS: u8 = 2;
    /// The host's own, for an event on which the plugin failed. It takes one of `failures`.
    pub const FAILED: u8 = 8;
}

#[derive(Clone, Debug, Default)]
pub struct Verdicts {
    pub codes: Vec<u8>,
    pub replace_counts: Vec<u32>,
    pub entries: Columns,
    pub failures: Vec<String>,
}

/// The verdict on one event.
pub enum Verdict<'a> {
    Keep,
    Drop,
    Reject(&'a [u8]),
    Failed(&'a str),
    /// An edit, or a replacement by at least one event.
    Change(Change<'a>),
}

/// Each of `entries` becomes one event.
pub struct Change<'a> {
    columns: &'a Columns,
    entries: Range<usize>,
    inherits_headers: bool,
    inherits_body: bool,
}

impl Verdicts {
    /// Empty verdicts, with room for the bulk of `parts` to be appended.
    pub fn with_room_for<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let total = |length: fn(&Self) -> usize| parts.clone().map(length).sum();
        let mut room = Self::default();
        room.codes.reserve(total(|part| part.codes.len()));
        let entries = &mut room.entries;
        (entries.bodies).reserve(total(|part| part.entries.bodies.len()));
        (entries.header_text).reserve(total(|part| part.entries.header_text.len()));
        (entries.text_ends).reserve(total(|part| part.entries.text_ends.len()));
        room
    }

    pub fn validate(&self) -> Result<(), Malformed> {
        self.entries.validate()?;
        let with = |wanted: fn(u8) -> bool| self.codes.iter().filter(|&&c| wanted(c)).count();
        if with(|c| c >= code::FAILED) > 0 {
            return Err(Malformed("a code is above 7"));
        }
        if with(|c| c == code::REPLACE) != self.replace_counts.len() {
            return Err(Malformed("replace-counts must have one item per replace"));
        }
        let replacing: u64 = self.replace_counts.iter().map(|&n| u64::from(n)).sum();
        let single = with(|c| c == code::REJECT || c >= code::EDIT);
        if replacing + single as u64 != self.entries.body_ends.len() as u64 {
            return Err(Malformed("the codes must take all entries and no more"));
        }
        Ok(())
    }

    /// Checks that no event made from these `events` of `batch` would be too large or have too many headers.
    pub fn check_limits(
        &self,
        batch: &Batch,
        events: Range<usize>,
        max_event_size: usize,
    ) -> Result<(), String> {
        let (input, entry_bytes) = (batch.columns(), text_bytes(&self.entries));
        let all_small = text_bytes(input) + entry_bytes <= max_event_size;
        let entries = self.entries.body_ends.len();
        let most = || most_headers(input, events.clone()) + most_headers(&self.entries, 0..entries);
        if entries == 0 || all_small && most() <= MAX_HEADERS {
            return Ok(());
        }
        for (index, verdict) in events.zip(self.iter()) {
            let event = batch.event(index);
            if let Verdict::Change(change) = verdict {
                let may_be_large = event.size() + entry_bytes > max_event_size;
                for entry in change.entries.clone() {
                    let headers = event.headers().len() + self.entries.headers(entry).len();
                    if may_be_large || headers > MAX_HEADERS {
                        change.measure(event, entry, max_event_size)?;
                    }
                }
            }
        }
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.codes.len() + size_of_val(&*self.replace_counts) + columns_size(&self.entries)
    }

    pub fn all_failed(&self) -> bool {
        self.failures.len() == self.codes.len()
    }

    pub fn all_keep(&self) -> bool {
        // With no early exit, this loop compiles to vector instructions.
        self.codes.iter().fold(0, |seen, code| seen | code) == code::KEEP
    }

    pub fn iter(&self) -> impl Iterator<Item = Verdict<'_>> {
        let mut counts = self.replace_counts.iter();
        let mut failures = self.failures.iter();
        let mut next = 0;
        let mut take = move |count: usize| {
            next += count;
            next - count..next
        };
        let change = |entries, inherits_headers, inherits_body| {
            Verdict::Change(Change {
                columns: &self.entries,
                entries,
                inherits_headers,
                inherits_body,
            })
        };
        self.codes.iter().map(move |&code| match code {
            code::KEEP => Verdict::Keep,
            code::DROP => Verdict::Drop,
            code::REJECT => Verdict::Reject(self.entries.body(take(1).start)),
            code::FAILED => Verdict::Failed(failures.next().map_or("", String::as_str)),
            code::REPLACE => match counts.next() {
                None | Some(0) => Verdict::Drop,
                Some(&count) => change(take(count as usize), false, false),
            },
            edit => change(
                take(1),
                edit & code::ALL_HEADERS == 0,
                edit & code::NEW_BODY == 0,
            ),
        })
    }

    pub fn push_entry<'a>(
        &mut self,
        headers: impl IntoIterator<Item = (&'a str, &'a str)>,
        body: &[u8],
    ) {
        let entries = &mut self.entries;
        for text in headers.into_iter().flat_map(|(name, value)| [name, value]) {
            entries.header_text.push_str(text);
            entries.text_ends.push(entries.header_text.len() as u32);
        }
        entries.header_ends.push(entries.text_ends.len() as u32 / 2);
        entries.bodies.extend_from_slice(body);
        entries.body_ends.push(entries.bodies.len() as u32);
    }

    pub fn push_failure(&mut self, reason: String) {
        self.codes.push(code::FAILED);
        self.failures.push(reason);
    }

    pub fn push_rejection(&mut self, reason: &str) {
        self.codes.push(code::REJECT);
        self.push_entry([], reason.as_bytes());
    }

    /// Adds a guest's verdicts on the events that follow.
    pub fn append(&mut self, more: Self) {
        if self.codes.capacity() == 0 {
            *self = more;
            return;
        }
        self.codes.extend(more.codes);
        self.replace_counts.extend(more.replace_counts);
        (self.entries).extend_from(&more.entries, 0..more.entries.body_ends.len());
    }
}

impl Verdict<'_> {
    /// Adds what becomes of `event` to `output`.
    #[inline]
    pub fn apply(&self, event: Event<'_>, output: &mut Batch) {
        match self {
            Self::Keep => output.push_event(event),
            Self::Change(change) => change.apply(event, output),
            Self::Drop | Self::Reject(_) | Self::Failed(_) => {}
        }
    }

    pub fn replaces_body(&self) -> bool {
        matches!(self, Self::Change(change) if !change.inherits_body)
    }

    pub fn passes(&self) -> bool {
        matches!(self, Self::Keep | Self::Change(_))
    }
}

impl Change<'_> {
    #[inline]
    fn apply(&self, event: Event<'_>, output: &mut Batch) {
        for entry in self.entries.clone() {
            if self.inherits_headers {
                output.add_headers_of(event);
            }
            output.set_headers(self.columns.headers(entry));
            output.add_record_parts(event.record_parts());
            output.push(event.origin(), self.body(event, entry));
        }
    }

    fn body<'a>(&'a self, event: Event<'a>, entry: usize) -> &'a [u8] {
        if self.inherits_body {
            event.body()
        } else {
            self.columns.body(entry)
        }
    }

    #[cold]
    fn measure(&self, event: Event<'_>, entry: usize, max_size: usize) -> Result<(), String> {
        let inherited = event.headers().filter(|_| self.inherits_headers);
        let own = self.columns.headers(entry);
        // Repeats count, up to a point, since each costs a search when it is applied.
        let too_many = own.len() > 2 * MAX_HEADERS;
        let own = own.take(2 * MAX_HEADERS);
        let mut headers = BTreeMap::new();
        headers.extend(inherited.chain(own));
        if too_many || headers.len() > MAX_HEADERS {
            return Err(format!("made an event with over {MAX_HEADERS} headers"));
        }
        let text: usize = headers.iter().map(|(k, v)| k.len() + v.len()).sum();
        let size = text + self.body(event, entry).len();
        if size > max_size {
            let limit = Size(max_size as u64);
            return Err(format!(
                "made an event of {size} bytes; the source's `max-event-size` is {limit}"
            ));
        }
        Ok(())
    }
}

fn text_bytes(columns: &Columns) -> usize {
    columns.bodies.len() + columns.header_text.len()
}

/// The most headers that any one of `events` has. There is at least one.
fn most_headers(columns: &Columns, events: Range<usize>) -> usize {
    let first = columns.headers(events.start).len() as u32;
    let later = columns.header_ends[events].windows(2);
    later.map(|pair| pair[1] - pair[0]).fold(first, u32::max) as usize
}

/// The bytes that `columns` take when they cross the boundary.
pub fn columns_size(columns: &Columns) -> usize {
    let ends = columns.body_ends.len() + columns.text_ends.len() + columns.header_ends.len();
    text_bytes(columns) + ends * size_of::<u32>()
}

/// A copy of some of the events in `columns`.
pub fn excerpt(columns: &Columns, events: Range<usize>) -> Columns {
    let mut part = Columns::default();
    part.extend_from(columns, events);
    part
}

#[cfg(test)]
mod tests {
    use flumewasm_event::Origin;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..Default::default() })]

        #[test]
        fn verdicts_that_validate_use_every_entry_once(
            codes in prop::collection::vec(0u8..10, 0..4),
            replace_counts in prop::collection::vec(prop_oneof![0u32..3, Just(u32::MAX)], 0..2),
            entries in 0usize..4,
        ) {
            let mut verdicts = Verdicts { codes, replace_counts, ..Verdicts::default() };
            for entry in 0..entries {
                verdicts.push_entry([("entry", &*entry.to_string())], &[entry as u8]);
            }
            if verdicts.validate().is_ok() {
                let mut input = Batch::new();
                let stream = input.stream("s");
                input.push(Origin { stream, offset: 0 }, b"body");
                let mut used = Vec::new();
                for verdict in verdicts.iter() {
                    let mut output = input.empty_like();
                    verdict.apply(input.event(0), &mut output);
                    used.extend(output.iter().filter_map(|e| e.header("entry")?.parse::<usize>().ok()));
                    if let Verdict::Reject(reason) = verdict {
                        used.push(reason[0].into());
                    }
                }
                prop_assert_eq!(used, Vec::from_iter(0..entries));
            }
        }
    }
}

//! The flat buffers of the WIT's `packed` interface, and the loop over a batch.
//!
//! - Item `i` of a buffer runs from end offset `i - 1` (or 0) to end offset `i`.
//! - What lies past the last end offset is the *open* entry, which an event's edits are writing.

use std::borrow::Cow;
use std::ops::Range;

use crate::bytes::{SHORT, append, copy_short, equal, try_extend};
use crate::event::{Edits, Event, Verdict};
use crate::{Interceptor, Refusal, Settings, host, json};

pub(crate) mod code {
    pub const KEEP: u8 = 0;
    pub const DROP: u8 = 1;
    pub const REJECT: u8 = 2;
    pub const REPLACE: u8 = 3;
    pub const EDIT: u8 = 4;
    /// Added to `EDIT`: the entry's body replaces the event's.
    pub const NEW_BODY: u8 = 1;
    /// Added to `EDIT`: the entry's headers replace all others.
    pub const ALL_HEADERS: u8 = 2;
}

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub bodies: Vec<u8>,
    pub body_ends: Vec<u32>,
    pub header_text: Vec<u8>,
    pub text_ends: Vec<u32>,
    pub header_ends: Vec<u32>,
}

#[derive(Debug, Default)]
pub struct Verdicts {
    pub codes: Vec<u8>,
    pub replace_counts: Vec<u32>,
    pub entries: Batch,
}

#[inline]
pub(crate) fn span(ends: &[u32], index: usize) -> Range<usize> {
    let start = index.checked_sub(1).map_or(0, |before| ends[before]);
    start as usize..ends[index] as usize
}

#[inline]
fn last(ends: &[u32]) -> usize {
    ends.last().map_or(0, |&end| end as usize)
}

impl Batch {
    pub fn len(&self) -> usize {
        self.body_ends.len()
    }

    #[inline]
    pub fn body(&self, index: usize) -> &[u8] {
        &self.bodies[span(&self.body_ends, index)]
    }

    /// The name and value of a header, counted from the batch's first.
    #[inline]
    pub fn header(&self, header: usize) -> (&[u8], &[u8]) {
        let text = |index| &self.header_text[span(&self.text_ends, index)];
        (text(2 * header), text(2 * header + 1))
    }

    pub fn headers(&self, index: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
        span(&self.header_ends, index).map(|header| self.header(header))
    }

    #[inline(always)]
    pub fn add_header(&mut self, name: &[u8], value: &[u8]) {
        let name_end = self.header_text.len() + name.len();
        let end = name_end + value.len();
        let spare = self.header_text.spare_capacity_mut();
        if name.len() <= SHORT
            && value.len() <= SHORT
            && let Some(spare) = spare.first_chunk_mut::<{ 2 * SHORT }>()
            && try_extend(&mut self.text_ends, [name_end as u32, end as u32])
        {
            copy_short(spare, name);
            copy_short(&mut spare[name.len()..], value);
            // SAFETY: the name and the value have just been written behind the text.
            unsafe { self.header_text.set_len(end) }
        } else {
            self.add_any_header(name, value);
        }
    }

    #[inline(never)]
    fn add_any_header(&mut self, name: &[u8], value: &[u8]) {
        self.header_text.extend_from_slice(name);
        let name_end = self.header_text.len() as u32;
        self.header_text.extend_from_slice(value);
        let ends = [name_end, self.header_text.len() as u32];
        self.text_ends.extend_from_slice(&ends);
    }

    #[inline]
    pub fn open_headers(&self) -> Range<usize> {
        last(&self.header_ends)..self.text_ends.len() / 2
    }

    /// Removes every header of that name from the open entry.
    pub fn remove_open_header(&mut self, name: &[u8]) {
        for header in self.open_headers().rev() {
            if equal(self.header(header).0, name) {
                let start = span(&self.text_ends, 2 * header).start;
                let end = self.text_ends[2 * header + 1] as usize;
                self.header_text.drain(start..end);
                self.text_ends.drain(2 * header..2 * header + 2);
                for later in &mut self.text_ends[2 * header..] {
                    *later -= (end - start) as u32;
                }
            }
        }
    }

    #[inline]
    pub fn clear_open_body(&mut self) {
        self.bodies.truncate(last(&self.body_ends));
    }

    #[inline]
    fn discard_open(&mut self) {
        self.clear_open_body();
        self.text_ends.truncate(2 * last(&self.header_ends));
        self.header_text.truncate(last(&self.text_ends));
    }

    #[inline]
    pub fn close(&mut self) {
        self.body_ends.push(self.bodies.len() as u32);
        self.header_ends.push(self.text_ends.len() as u32 / 2);
    }

    pub fn push<'a>(&mut self, headers: impl Iterator<Item = (&'a [u8], &'a [u8])>, body: &[u8]) {
        for (name, value) in headers {
            self.add_header(name, value);
        }
        append(&mut self.bodies, body);
        self.close();
    }

    fn clear(&mut self) {
        self.body_ends.clear();
        self.header_ends.clear();
        self.discard_open();
    }

    /// An empty batch with room for a little more than this one holds.
    fn with_same_room(&self) -> Self {
        fn like<T>(buffer: &[T]) -> Vec<T> {
            Vec::with_capacity(buffer.len() + buffer.len() / 8)
        }
        Self {
            bodies: like(&self.bodies),
            body_ends: like(&self.body_ends),
            header_text: like(&self.header_text),
            text_ends: like(&self.text_ends),
            header_ends: like(&self.header_ends),
        }
    }
}

/// A configured plugin, and the buffers that it writes to.
pub(crate) struct Runner<P> {
    plugin: P,
    edits: Edits,
}

impl<P: Interceptor> Runner<P> {
    pub fn new(settings: &Settings) -> Result<Self, Refusal> {
        let plugin = P::configure(settings);
        host::end_call();
        Ok(Self {
            plugin: plugin?,
            edits: Edits::default(),
        })
    }

    // On its own, the loop has the registers to itself.
    #[inline(never)]
    pub fn intercept(&mut self, events: &Batch) -> Verdicts {
        // SAFETY: the WIT promises UTF-8, and a test's batch is made of strings.
        let text = unsafe { str::from_utf8_unchecked(&events.header_text) };
        let mut codes = vec![code::KEEP; events.len()];
        let mut replace_counts = Vec::new();
        let (mut cursor, mut start) = (json::Cursor, 0);
        for (index, (&end, code)) in events.body_ends.iter().zip(&mut codes).enumerate() {
            let body = &events.bodies[start..end as usize];
            start = end as usize;
            cursor.move_to(index, body);
            self.edits.code = code::KEEP;
            let event = Event::new(events, text, index, body, &mut self.edits);
            let verdict = self.plugin.intercept(event);
            let edits = &mut self.edits;
            *code = match verdict {
                Verdict::Reject(reason) => reject(edits, reason),
                Verdict::Keep if edits.emitted.len() > 0 => {
                    replace(edits, events, Some(index), &mut replace_counts)
                }
                Verdict::Drop if edits.emitted.len() > 0 => {
                    replace(edits, events, None, &mut replace_counts)
                }
                Verdict::Keep if edits.code == code::KEEP => code::KEEP,
                Verdict::Keep => {
                    edits.entries.close();
                    edits.code
                }
                Verdict::Drop => {
                    edits.entries.discard_open();
                    code::DROP
                }
            };
        }
        host::end_call();
        let next = self.edits.entries.with_same_room();
        Verdicts {
            codes,
            replace_counts,
            entries: std::mem::replace(&mut self.edits.entries, next),
        }
    }
}

#[cold]
#[inline(never)]
fn reject(edits: &mut Edits, reason: Cow<'_, str>) -> u8 {
    edits.emitted.clear();
    edits.entries.discard_open();
    edits.entries.push(std::iter::empty(), reason.as_bytes());
    code::REJECT
}

/// Writes out the event, if it is kept, and then what it emitted. It adds their number to `counts`.
#[inline(never)]
fn replace(edits: &mut Edits, events: &Batch, kept: Option<usize>, counts: &mut Vec<u32>) -> u8 {
    let before = edits.entries.len();
    match kept {
        Some(index) => {
            edits.take_headers(events, index, None);
            if edits.code & code::NEW_BODY == 0 {
                append(&mut edits.entries.bodies, events.body(index));
            }
            edits.entries.close();
        }
        None => edits.entries.discard_open(),
    }
    let (entries, emitted) = (&mut edits.entries, &mut edits.emitted);
    for index in 0..emitted.len() {
        entries.push(emitted.headers(index), emitted.body(index));
    }
    emitted.clear();
    counts.push((entries.len() - before) as u32);
    code::REPLACE
}

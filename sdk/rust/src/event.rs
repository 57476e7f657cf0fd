//! One event, and what a plugin may do with it.

use std::borrow::Cow;
use std::ops::Range;
use std::{fmt, io};

use crate::bytes::{append, equal};
use crate::packed::{Batch, code, span};

/// What becomes of an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Passes it on, with any edits.
    Keep,
    /// Discards it on purpose. It is counted and gone.
    Drop,
    /// Makes it, as the source read it, a dead letter with this reason.
    Reject(Cow<'static, str>),
}

impl Verdict {
    /// [`Verdict::Reject`], from a literal or a `String`.
    pub fn reject(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::Reject(reason.into())
    }
}

/// What a plugin has written. The open entry of `entries` belongs to the current event.
#[derive(Default)]
pub(crate) struct Edits {
    pub entries: Batch,
    pub emitted: Batch,
    /// The current event's code, should it be kept.
    pub code: u8,
}

impl Edits {
    /// Makes the open entry hold all of the event's headers `but` one, rather than those that were set.
    pub fn take_headers(&mut self, events: &Batch, index: usize, but: Option<&[u8]>) {
        if self.code & code::ALL_HEADERS != 0 {
            return;
        }
        self.code |= code::EDIT | code::ALL_HEADERS;
        let entries = &mut self.entries;
        let set = entries.open_headers();
        for (name, value) in events.headers(index) {
            let is_set = set.clone().any(|set| equal(entries.header(set).0, name));
            if !is_set && !but.is_some_and(|but| equal(but, name)) {
                entries.add_header(name, value);
            }
        }
    }
}

/// An event, borrowed from its batch.
///
/// Reading always gives the event as it arrived, so what was read can be used while editing. The
/// edits take effect if the verdict is [`Verdict::Keep`].
pub struct Event<'a> {
    events: &'a Batch,
    header_text: &'a str,
    index: usize,
    body: &'a [u8],
    edits: &'a mut Edits,
}

impl<'a> Event<'a> {
    #[inline]
    pub(crate) fn new(
        events: &'a Batch,
        header_text: &'a str,
        index: usize,
        body: &'a [u8],
        edits: &'a mut Edits,
    ) -> Self {
        Self {
            events,
            header_text,
            index,
            body,
            edits,
        }
    }

    /// The body, which may be any bytes.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// The body as text, with U+FFFD for whatever is not UTF-8.
    #[inline]
    pub fn text(&self) -> Cow<'a, str> {
        match simdutf8::basic::from_utf8(self.body()) {
            Ok(text) => Cow::Borrowed(text),
            Err(_) => String::from_utf8_lossy(self.body()),
        }
    }

    /// The value of a header.
    #[inline]
    pub fn header(&self, name: &str) -> Option<&'a str> {
        self.headers().get(name)
    }

    /// Whether it is a Kafka record with a null value, which deletes its key. Keep it as it is.
    #[inline]
    pub fn is_tombstone(&self) -> bool {
        self.body().is_empty() && self.header("tombstone") == Some("true")
    }

    /// Every header's name and value.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        Headers {
            text: self.header_text,
            ends: &self.events.text_ends,
            range: span(&self.events.header_ends, self.index),
        }
    }

    /// Sets a header, in place of any of that name.
    #[inline(always)]
    pub fn set_header(&mut self, name: &str, value: &str) {
        self.edits.code |= code::EDIT;
        let entries = &mut self.edits.entries;
        entries.add_header(name.as_bytes(), value.as_bytes());
    }

    /// Sets a header to a number, such as a time in milliseconds.
    #[inline]
    pub fn set_header_number(&mut self, name: &str, value: i64) {
        self.set_header(name, itoa::Buffer::new().format(value));
    }

    /// Removes a header, whether the event arrived with it or it was set since.
    pub fn remove_header(&mut self, name: &str) {
        let name = name.as_bytes();
        self.edits.entries.remove_open_header(name);
        self.edits.take_headers(self.events, self.index, Some(name));
    }

    /// Replaces the body.
    #[inline]
    pub fn set_body(&mut self, body: impl AsRef<[u8]>) {
        self.new_body().push(body);
    }

    /// Replaces the body with an empty one, to be written piece by piece.
    ///
    /// ```
    /// # use flumewasm_sdk::{Event, Verdict, host};
    /// fn prefix_with_time(mut event: Event) -> Verdict {
    ///     let line = event.body();
    ///     event.new_body().push_number(host::now()).push(" ").push(line);
    ///     Verdict::Keep
    /// }
    /// ```
    #[inline]
    pub fn new_body(&mut self) -> Body<'_> {
        self.edits.code |= code::EDIT | code::NEW_BODY;
        self.edits.entries.clear_open_body();
        Body(&mut self.edits.entries.bodies)
    }

    /// Passes on a further event, after this one. With [`Verdict::Drop`] the emitted events take
    /// this one's place; with [`Verdict::Reject`] they are discarded.
    ///
    /// ```
    /// # use flumewasm_sdk::{Event, Verdict};
    /// fn split_lines(mut event: Event) -> Verdict {
    ///     for line in event.text().lines() {
    ///         event.emit(event.headers(), line);
    ///     }
    ///     Verdict::Drop
    /// }
    /// ```
    pub fn emit<'h>(
        &mut self,
        headers: impl IntoIterator<Item = (&'h str, &'h str)>,
        body: impl AsRef<[u8]>,
    ) {
        let headers = headers.into_iter();
        let headers = headers.map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        self.edits.emitted.push(headers, body.as_ref());
    }
}

/// The headers that an event arrived with, as names and values. They stay readable while its
/// body is being written.
#[derive(Clone)]
pub struct Headers<'a> {
    text: &'a str,
    ends: &'a [u32],
    range: Range<usize>,
}

impl<'a> Headers<'a> {
    /// The value of a header.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&'a str> {
        let named = |&header: &usize| {
            let own = span(self.ends, 2 * header);
            own.end - own.start == name.len() && equal(&self.text.as_bytes()[own], name.as_bytes())
        };
        let header = self.range.clone().find(named)?;
        Some(&self.text[span(self.ends, 2 * header + 1)])
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a str, &'a str);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let name = 2 * self.range.next()?;
        let item = |index: usize| &self.text[span(self.ends, index)];
        Some((item(name), item(name + 1)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.range.size_hint()
    }
}

impl ExactSizeIterator for Headers<'_> {}

/// An event's new body. It also takes `write!`, and is an [`io::Write`] for serialisers.
pub struct Body<'a>(&'a mut Vec<u8>);

impl Body<'_> {
    /// Appends text or bytes.
    #[inline]
    pub fn push(&mut self, piece: impl AsRef<[u8]>) -> &mut Self {
        append(self.0, piece.as_ref());
        self
    }

    /// Appends a number in decimal.
    #[inline]
    pub fn push_number(&mut self, number: i64) -> &mut Self {
        self.push(itoa::Buffer::new().format(number))
    }

    /// Lets `write!(body, …)` append with no trait in scope and no error to handle.
    pub fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) {
        io::Write::write_fmt(self.0, arguments).expect("writing to memory cannot fail");
    }
}

impl io::Write for Body<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

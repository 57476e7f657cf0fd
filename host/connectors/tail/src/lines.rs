//! Cuts bytes into events: at line ends, at the lines that a pattern says begin an event, or at the
//! ends of CSV records.
//!
//! The cutter remembers nothing about a stream. What it does not consume is offered again, and all
//! else that it needs is in the [`Cursor`] and, for CSV, the [`HeaderLine`].

mod container;
mod csv;
mod record;
mod text;

use std::borrow::Cow;
use std::time::Duration;

use encoding_rs::Encoding;
use flumewasm_event::limits::{BATCH_BYTES, DEFAULT_EVENT_BYTES, OVERSIZE_SAMPLE_BYTES};
use flumewasm_event::{Letter, Origin, Reading, StreamId};
use regex::bytes::Regex;

use crate::settings::{DecodeErrors, LineEnd, LineFormat, LineSettings};

pub(crate) use self::container::{NextFile, Unfinished};
use self::csv::Delimiter;
pub(crate) use self::csv::{HEADER_REACH, HeaderLine, QUOTE_TIMEOUT};
pub(crate) use self::text::ByteOrder;
use self::text::LineDecoder;

/// How many of a stream's first bytes may belong to a byte-order mark.
pub(crate) const HEAD_BYTES: usize = 3;
/// A batch is copied several times on its way through plugins and the log, and a larger one is
/// read no faster.
const READING_BYTES: usize = BATCH_BYTES / 2;
const LETTERS_PER_READING: usize = 256;

/// What is known of the input after the bytes at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ending {
    /// More may follow at any moment.
    Open,
    /// No further line will join the last event, but a half-written line may yet be finished.
    Paused,
    /// Nothing follows.
    Closed,
}

/// A place in a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub offset: u64,
    /// Whether all up to the next line end is to be passed over. It has no effect right after one.
    pub mid_line: bool,
    pub unfinished: Unfinished,
}

impl Cursor {
    /// How many of the bytes before it hold pieces of events that are still to be delivered.
    pub fn bytes_behind(&self) -> u64 {
        let earliest = self.unfinished.earliest();
        earliest.map_or(0, |earliest| self.offset.saturating_sub(earliest))
    }
}

/// A part of a stream. It holds the cursor, and the two bytes before it if there are any.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    /// The first [`HEAD_BYTES`] of the stream.
    pub head: &'a [u8],
    /// Where in the stream `bytes` begin.
    pub offset: u64,
    pub bytes: &'a [u8],
}

/// The next event has pieces before the window. Offer [`Cursor::bytes_behind`] as well.
#[derive(Debug)]
pub(crate) struct NeedsEarlier;

impl<'a> Window<'a> {
    pub fn before(&self, offset: u64) -> &'a [u8] {
        &self.bytes[..(offset - self.offset) as usize]
    }

    pub fn after(&self, offset: u64) -> &'a [u8] {
        &self.bytes[(offset - self.offset) as usize..]
    }

    fn between(&self, from: u64, to: u64) -> Result<&'a [u8], NeedsEarlier> {
        let start = from.checked_sub(self.offset).ok_or(NeedsEarlier)?;
        let range = start as usize..to.saturating_sub(self.offset) as usize;
        Ok(self.bytes.get(range).unwrap_or_default())
    }
}

/// What the events of one stream carry.
#[derive(Debug, Default)]
pub(crate) struct Labels {
    pub stream: String,
    headers: Vec<(String, String)>,
    offset_header: Option<String>,
}

impl Labels {
    pub fn new(stream: String, offset_header: Option<String>) -> Self {
        Self {
            stream,
            headers: vec![],
            offset_header,
        }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.headers.retain(|(known, _)| known != name);
        self.headers.push((name.into(), value.into()));
    }

    /// A dead letter from this stream, with these headers besides its own.
    pub fn letter(&self, offset: u64, body: &[u8], more: &[(&str, &str)], why: String) -> Letter {
        let mut headers = self.headers.clone();
        headers.retain(|(known, _)| more.iter().all(|(name, _)| name != known));
        headers.extend(
            more.iter()
                .map(|&(name, value)| (name.into(), value.into())),
        );
        Letter {
            headers,
            body: body.to_vec(),
            stream: self.stream.clone(),
            offset,
            reason: why,
            ..Letter::default()
        }
    }
}

/// The `multiline` setting.
#[derive(Clone, Debug)]
struct JoinRule {
    start: Regex,
    max_size: usize,
    timeout: Duration,
}

impl JoinRule {
    fn begins_event(&self, text: &LineDecoder, line: &[u8]) -> bool {
        let line = text.decode(line, DecodeErrors::Replace);
        line.is_some_and(|line| self.start.is_match(&line))
    }
}

/// How a source's bytes become events.
#[derive(Clone, Debug)]
pub(crate) struct Cutter {
    format: LineFormat,
    line_end: LineEnd,
    delimiter: Delimiter,
    charset: Option<&'static Encoding>,
    /// Stands in for the byte-order mark of the stream at hand.
    pub byte_order: Option<ByteOrder>,
    decode_errors: DecodeErrors,
    joining: Option<JoinRule>,
    batch_size: usize,
    /// The most bytes of a container's log that the pieces of one event may be spread over.
    longest_run: u64,
    pub keep_carriage_return: bool,
    max_event_size: usize,
}

/// The bytes at hand, and where their events go.
struct CutContext<'a> {
    window: Window<'a>,
    text: LineDecoder,
    labels: &'a Labels,
    stream: StreamId,
    reading: &'a mut Reading,
}

/// What a dead letter keeps of a line, and why it is one.
type Rejection<'a> = (&'a [u8], String);

impl CutContext<'_> {
    /// The length of the line that begins `rest`, if that can be told yet, and whether the line is
    /// over `limit` and goes on.
    #[inline]
    fn next_line(&self, rest: &[u8], limit: usize, ending: Ending) -> Option<(usize, bool)> {
        let width = self.text.width();
        match self.text.line_length(rest) {
            Some(length) => Some((length, false)),
            None if ending == Ending::Closed && !rest.is_empty() => Some((rest.len(), false)),
            // One code unit more may be a carriage return.
            None if rest.len() >= limit + 2 * width => Some((rest.len() / width * width, true)),
            None => None,
        }
    }

    /// Moves the cursor past what belongs to no event: a byte-order mark, or the rest of a line.
    fn find_line_start(&self, cursor: &mut Cursor, ending: Ending) {
        let (text, width) = (&self.text, self.text.width());
        let mut rest = self.window.after(cursor.offset);
        if cursor.offset == 0 && rest.len() >= text.mark_length {
            cursor.offset = text.mark_length as u64;
            return;
        }
        if !cursor.offset.is_multiple_of(width as u64) && !rest.is_empty() {
            (cursor.offset, rest) = (cursor.offset + 1, &rest[1..]);
        }
        let before = self.window.before(cursor.offset);
        let last_unit = &before[before.len().saturating_sub(width)..];
        let is_first = cursor.offset == text.mark_length as u64;
        let skipped = if !cursor.mid_line || is_first || text.line_length(last_unit).is_some() {
            cursor.mid_line = false;
            text.rest_of_line_end(last_unit, rest)
        } else if let Some(length) = text.line_length(rest) {
            cursor.mid_line = false;
            length
        } else if ending == Ending::Closed {
            rest.len()
        } else {
            rest.len() / width * width
        };
        cursor.offset += skipped as u64;
    }

    fn reject(&mut self, offset: u64, (kept, reason): Rejection<'_>, headers: &[(&str, &str)]) {
        let letter = self.labels.letter(offset, kept, headers, reason);
        self.reading.letters.push(letter);
    }
}

impl Cutter {
    pub fn new(settings: LineSettings) -> anyhow::Result<Self> {
        let charset = settings
            .charset
            .as_deref()
            .map(flumewasm_settings::file_charset);
        let joining = settings.multiline.map(|multiline| {
            Regex::new(&multiline.start).map(|start| JoinRule {
                start,
                max_size: multiline.max_size.0 as usize,
                timeout: multiline.timeout.0,
            })
        });
        let cutter = Self {
            byte_order: None,
            format: settings.format,
            line_end: match (settings.format, settings.line_end) {
                // Outside quotes, a carriage return can be nothing else in CSV.
                (LineFormat::Csv, LineEnd::Lf) => LineEnd::Any,
                (_, line_end) => line_end,
            },
            delimiter: Delimiter(settings.delimiter.and_then(|it| it.bytes().next())),
            charset: charset.transpose().map_err(anyhow::Error::msg)?,
            decode_errors: settings.decode_errors,
            joining: joining.transpose()?,
            batch_size: settings.batch_size.unwrap_or(usize::MAX),
            longest_run: 0,
            keep_carriage_return: false,
            max_event_size: 0,
        };
        Ok(cutter.with_max_event_size(DEFAULT_EVENT_BYTES))
    }

    pub fn with_max_event_size(self, max_event_size: usize) -> Self {
        Self {
            max_event_size,
            longest_run: 4 * max_event_size.max(DEFAULT_EVENT_BYTES) as u64,
            ..self
        }
    }

    /// Given this many bytes after the cursor, [`cut`](Self::cut) always consumes some.
    pub fn longest_wait(&self) -> usize {
        match self.format {
            // In UTF-16, twice the bytes of the event and of its line end.
            LineFormat::Lines | LineFormat::Csv => {
                2 * (self.max_event_size + b"\r\n".len()) + HEAD_BYTES
            }
            LineFormat::Container => self.longest_record() + b"\r\n".len() + HEAD_BYTES,
        }
    }

    #[inline]
    pub fn is_full(&self, reading: &Reading) -> bool {
        reading.batch.len() >= self.batch_size
            || reading.batch.size() >= READING_BYTES
            || reading.letters.len() >= LETTERS_PER_READING
    }

    /// The bytes in a code unit of the stream that begins with `head`.
    pub fn unit_width(&self, head: &[u8]) -> usize {
        self.text(head).width()
    }

    pub fn has_line_end(&self, head: &[u8], bytes: &[u8]) -> bool {
        self.text(head).line_length(bytes).is_some()
    }

    /// If the stream has no line feed so far but seems to have other line ends, says which, in
    /// words that follow "it is".
    pub fn other_line_end(&self, window: Window<'_>) -> Option<&'static str> {
        let whole = Some(window.bytes).filter(|_| window.offset == 0)?;
        self.text(window.head).other_line_end(whole)
    }

    pub fn max_event_size(&self) -> usize {
        self.max_event_size
    }

    fn text(&self, head: &[u8]) -> LineDecoder {
        let charset = self.byte_order.map(ByteOrder::charset).or(self.charset);
        LineDecoder::new(charset, self.line_end, head)
    }

    fn cut_context<'a>(
        &self,
        window: Window<'a>,
        labels: &'a Labels,
        reading: &'a mut Reading,
    ) -> CutContext<'a> {
        if reading.batch.is_empty() {
            // The batch arrives now, however long ago the last one left.
            reading.batch.clear();
        }
        CutContext {
            window,
            text: self.text(window.head),
            labels,
            stream: reading.batch.stream(&labels.stream),
            reading,
        }
    }

    /// Adds the events after `cursor` until the reading is full, and moves the cursor past them.
    /// After an error, too, the cursor and the reading agree.
    pub fn cut(
        &self,
        window: Window<'_>,
        (cursor, header): (&mut Cursor, &mut HeaderLine),
        ending: Ending,
        labels: &Labels,
        reading: &mut Reading,
    ) -> Result<(), NeedsEarlier> {
        let mut context = self.cut_context(window, labels, reading);
        context.find_line_start(cursor, ending);
        // What another format needs is left over if the source's `format` has been changed.
        header.take_if(|_| !self.is_csv());
        if self.format == LineFormat::Container {
            return self.cut_records(&mut context, cursor, ending);
        }
        cursor.unfinished = Unfinished::default();
        if self.is_csv() {
            self.cut_csv(&mut context, cursor, header, ending);
        } else {
            self.cut_lines(&mut context, cursor, ending);
        }
        Ok(())
    }

    pub fn is_csv(&self) -> bool {
        self.format == LineFormat::Csv
    }

    fn cut_lines(&self, context: &mut CutContext<'_>, cursor: &mut Cursor, ending: Ending) {
        let limit = self.max_event_size * context.text.width();
        let mut rest = context.window.after(cursor.offset);
        while !self.is_full(context.reading)
            && let Some((length, mid_line)) = context.next_line(rest, limit, ending)
            && let Some(length) = self.join(&context.text, rest, length, ending)
        {
            let event;
            (event, rest) = rest.split_at(length);
            let raw = context.text.content(event, self.keep_carriage_return);
            self.emit(context, cursor.offset, raw, &[]);
            cursor.offset += length as u64;
            cursor.mid_line = mid_line;
        }
    }

    /// The length of the event whose first line is `length` long, if that can be told yet.
    #[inline]
    fn join(
        &self,
        text: &LineDecoder,
        bytes: &[u8],
        mut length: usize,
        ending: Ending,
    ) -> Option<usize> {
        let Some(joining) = &self.joining else {
            return Some(length);
        };
        let width = text.width();
        loop {
            let rest = &bytes[length..];
            let ended = text.line_length(rest);
            let line = &rest[..ended.unwrap_or(rest.len())];
            let content = text.content(&line[..line.len() / width * width], false);
            if length + content.len() > self.max_event_size.min(joining.max_size) * width {
                return Some(length);
            }
            if ended.is_none() && (rest.is_empty() || ending != Ending::Closed) {
                return (ending != Ending::Open).then_some(length);
            }
            if joining.begins_event(text, content) {
                return Some(length);
            }
            length += line.len();
        }
    }

    #[inline]
    fn emit(
        &self,
        context: &mut CutContext<'_>,
        offset: u64,
        raw: &[u8],
        headers: &[(&str, &str)],
    ) {
        let body = match self.body(&context.text, raw) {
            Ok(body) => body,
            Err(rejection) => return context.reject(offset, rejection, headers),
        };
        let batch = &mut context.reading.batch;
        for (name, value) in &context.labels.headers {
            batch.add_header(name, value);
        }
        for (name, value) in headers {
            batch.set_header(name, value);
        }
        if let Some(name) = &context.labels.offset_header {
            batch.set_header(name, itoa::Buffer::new().format(offset));
        }
        let stream = context.stream;
        batch.push(Origin { stream, offset }, &body);
    }

    #[inline]
    fn body<'a>(&self, text: &LineDecoder, raw: &'a [u8]) -> Result<Cow<'a, [u8]>, Rejection<'a>> {
        if raw.len() > self.max_event_size * text.width() {
            return Err(self.oversize(raw));
        }
        let body = text.decode(raw, self.decode_errors).ok_or_else(|| {
            let name = text.charset.map_or("text", Encoding::name);
            (
                raw,
                format!("the line is not valid {name}; check `charset`"),
            )
        })?;
        let has_other_ends = || {
            self.line_end != LineEnd::Lf
                || !self.keep_carriage_return && memchr::memchr(b'\r', &body).is_some()
        };
        if self.joining.is_some() && has_other_ends() {
            return Ok(Cow::Owned(self.with_line_feeds(&body)));
        }
        Ok(body)
    }

    /// Parts the decoded lines of a joined event by plain line feeds.
    fn with_line_feeds(&self, mut rest: &[u8]) -> Vec<u8> {
        let (text, mut joined) = (LineDecoder::new(None, self.line_end, &[]), Vec::new());
        while let Some(length) = text.line_length(rest) {
            joined.extend_from_slice(text.content(&rest[..length], false));
            joined.push(b'\n');
            rest = &rest[length..];
        }
        joined.extend_from_slice(rest);
        joined
    }

    fn oversize<'a>(&self, raw: &'a [u8]) -> Rejection<'a> {
        let reason = format!(
            "the line is longer than `max-event-size` ({} bytes); this is its beginning",
            self.max_event_size
        );
        (&raw[..raw.len().min(OVERSIZE_SAMPLE_BYTES)], reason)
    }
}

#[cfg(test)]
mod tests;

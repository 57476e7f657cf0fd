//! Cuts bytes into events: at line feeds, or at the lines that a pattern says begin an event.
//!
//! The cutter remembers nothing about a stream. What it does not consume is offered again.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use flumewasm_config::model::files::{self, DecodeErrors, Multiline};
use flumewasm_event::limits::{BATCH_BYTES, OVERSIZE_SAMPLE_BYTES};
use flumewasm_event::{Letter, Origin, Reading, StreamId};
use regex::bytes::Regex;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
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
    /// Whether all up to the next line feed is to be passed over.
    pub mid_line: bool,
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
}

/// How a source's bytes become events.
#[derive(Clone, Debug)]
pub(crate) struct Cutter {
    charset: Option<&'static Encoding>,
    decode_errors: DecodeErrors,
    /// The pattern of a first line, and the most bytes to join.
    joining: Option<(Regex, usize)>,
    batch_size: usize,
    pub keep_carriage_return: bool,
    pub max_event_size: usize,
}

/// The bytes at hand, and where their events go.
struct Piece<'a> {
    bytes: &'a [u8],
    offset: u64,
    labels: &'a Labels,
    stream: StreamId,
    reading: &'a mut Reading,
}

impl Cutter {
    pub fn new(
        charset: Option<&str>,
        decode_errors: DecodeErrors,
        multiline: Option<&Multiline>,
        batch_size: Option<usize>,
    ) -> anyhow::Result<Self> {
        let charset = charset.map(files::charset).transpose();
        let joining = |multiline: &Multiline| {
            Regex::new(&multiline.start).map(|start| (start, multiline.max_size.0 as usize))
        };
        Ok(Self {
            charset: charset.map_err(anyhow::Error::msg)?,
            decode_errors,
            joining: multiline.map(joining).transpose()?,
            batch_size: batch_size.unwrap_or(usize::MAX),
            keep_carriage_return: false,
            max_event_size: flumewasm_event::limits::DEFAULT_EVENT_BYTES,
        })
    }

    /// Given this many bytes, [`cut`](Self::cut) always consumes some.
    pub fn longest_wait(&self) -> usize {
        self.max_event_size + BYTE_ORDER_MARK.len() + b"\r\n".len()
    }

    #[inline]
    pub fn is_full(&self, reading: &Reading) -> bool {
        reading.batch.len() >= self.batch_size
            || reading.batch.size() >= BATCH_BYTES
            || reading.letters.len() >= LETTERS_PER_READING
    }

    /// Adds the events of `bytes`, which begin at `cursor`, until the reading is full.
    /// Moves the cursor past them, and returns by how much.
    pub fn cut(
        &self,
        bytes: &[u8],
        cursor: &mut Cursor,
        ending: Ending,
        labels: &Labels,
        reading: &mut Reading,
    ) -> usize {
        if reading.batch.is_empty() {
            // The batch arrives now, however long ago the last one left.
            reading.batch.clear();
        }
        let mut piece = Piece {
            bytes,
            offset: cursor.offset,
            labels,
            stream: reading.batch.stream(&labels.stream),
            reading,
        };
        let mut at = 0;
        if cursor.mid_line {
            let line_feed = memchr::memchr(b'\n', bytes);
            cursor.mid_line = line_feed.is_none();
            at = line_feed.map_or(bytes.len(), |index| index + 1);
        } else if cursor.offset == 0
            && bytes.starts_with(BYTE_ORDER_MARK)
            && self.charset.is_none_or(|charset| charset == UTF_8)
        {
            at = BYTE_ORDER_MARK.len();
        }
        while at < bytes.len() && !self.is_full(piece.reading) {
            let rest = &bytes[at..];
            let length = match memchr::memchr(b'\n', rest) {
                Some(index) => index + 1,
                None if ending == Ending::Closed => rest.len(),
                None if rest.len() > self.max_event_size + 1 => {
                    cursor.mid_line = true;
                    rest.len()
                }
                None => break,
            };
            let Some(length) = self.join(rest, length, ending) else {
                break;
            };
            self.emit(&mut piece, at..at + length);
            at += length;
        }
        cursor.offset += at as u64;
        at
    }

    /// The length of the event whose first line is `length` long, if that can be told yet.
    #[inline]
    fn join(&self, bytes: &[u8], mut length: usize, ending: Ending) -> Option<usize> {
        let Some((start, max_size)) = &self.joining else {
            return Some(length);
        };
        loop {
            let rest = &bytes[length..];
            let line_feed = memchr::memchr(b'\n', rest);
            let line = &rest[..line_feed.unwrap_or(rest.len())];
            let text = line.strip_suffix(b"\r").unwrap_or(line);
            if length + text.len() > self.max_event_size.min(*max_size) {
                return Some(length);
            }
            if line_feed.is_none() && (rest.is_empty() || ending != Ending::Closed) {
                return (ending != Ending::Open).then_some(length);
            }
            let begins_event = match self.charset {
                Some(charset) => {
                    start.is_match(charset.decode_without_bom_handling(text).0.as_bytes())
                }
                None => start.is_match(text),
            };
            if begins_event {
                return Some(length);
            }
            length += line_feed.map_or(rest.len(), |index| index + 1);
        }
    }

    #[inline]
    fn emit(&self, piece: &mut Piece<'_>, range: Range<usize>) {
        let offset = piece.offset + range.start as u64;
        let mut raw = &piece.bytes[range];
        raw = raw.strip_suffix(b"\n").unwrap_or(raw);
        if !self.keep_carriage_return {
            raw = raw.strip_suffix(b"\r").unwrap_or(raw);
        }
        let body = match self.body(raw) {
            Ok(body) => body,
            Err((kept, reason)) => {
                return piece.reading.letters.push(Letter {
                    headers: piece.labels.headers.clone(),
                    body: kept.to_vec(),
                    stream: piece.labels.stream.clone(),
                    offset,
                    reason,
                    ..Letter::default()
                });
            }
        };
        let batch = &mut piece.reading.batch;
        for (name, value) in &piece.labels.headers {
            batch.add_header(name, value);
        }
        if let Some(name) = &piece.labels.offset_header {
            batch.set_header(name, itoa::Buffer::new().format(offset));
        }
        let stream = piece.stream;
        batch.push(Origin { stream, offset }, &body);
    }

    /// The event's body, or what its dead letter keeps and why.
    #[inline]
    fn body<'a>(&self, raw: &'a [u8]) -> Result<Cow<'a, [u8]>, (&'a [u8], String)> {
        if raw.len() > self.max_event_size {
            let sample = &raw[..raw.len().min(OVERSIZE_SAMPLE_BYTES)];
            let reason = format!(
                "the line is longer than `max-event-size` ({} bytes); this is its beginning",
                self.max_event_size
            );
            return Err((sample, reason));
        }
        let mut body = match self.charset {
            None => Cow::Borrowed(raw),
            Some(charset) => self.decode(charset, raw).ok_or_else(|| {
                let name = charset.name();
                let reason = format!("the line is not valid {name}; check `charset`");
                (raw, reason)
            })?,
        };
        if self.joining.is_some()
            && !self.keep_carriage_return
            && memchr::memchr(b'\r', &body).is_some()
        {
            let lines = body.split(|&byte| byte == b'\n');
            let lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line));
            body = Cow::Owned(lines.collect::<Vec<_>>().join(&b'\n'));
        }
        Ok(body)
    }

    fn decode<'a>(&self, charset: &'static Encoding, raw: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let valid = charset.decode_without_bom_handling_and_without_replacement(raw);
        let text = match (valid, self.decode_errors) {
            (Some(text), _) => text,
            (None, DecodeErrors::Reject) => return None,
            (None, DecodeErrors::Replace) => charset.decode_without_bom_handling(raw).0,
            (None, DecodeErrors::Ignore) => Cow::Owned(valid_parts(charset, raw)?),
        };
        Some(match text {
            Cow::Borrowed(text) => Cow::Borrowed(text.as_bytes()),
            Cow::Owned(text) => Cow::Owned(text.into_bytes()),
        })
    }
}

fn valid_parts(charset: &'static Encoding, mut raw: &[u8]) -> Option<String> {
    let mut decoder = charset.new_decoder_without_bom_handling();
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(raw.len())?);
    loop {
        match decoder.decode_to_string_without_replacement(raw, &mut text, true) {
            (DecoderResult::Malformed(..), read) => raw = &raw[read..],
            (DecoderResult::InputEmpty, _) => return Some(text),
            (DecoderResult::OutputFull, _) => return None,
        }
    }
}

#[cfg(test)]
mod tests;

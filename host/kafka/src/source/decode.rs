//! Makes an event of a record, or a dead letter if the record is malformed or past a limit.

use std::borrow::Cow;
use std::ffi::CString;

use anyhow::{Context, Result};
use flumewasm_config::model::kafka::{KafkaSource, RecordFormat};
use flumewasm_event::avro::{Datum, Reader};
use flumewasm_event::limits::MAX_HEADERS;
use flumewasm_event::{Batch, Letter, Origin, Reading, StreamId};

use super::partition::Partition;
use crate::native::Record;

/// More than the names and values of the headers that tell an event's origin.
const ORIGIN_BYTES: usize = 512;

/// Those four headers, and `key`.
const OWN_HEADERS: usize = 5;

pub(super) struct Decoder {
    format: RecordFormat,
    origin_headers: bool,
    topic_header: String,
    /// Event headers, each with the Kafka header that it is copied from.
    copied: Vec<(String, CString)>,
}

/// Faster than `from_utf8_lossy` alone on valid text.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

impl Decoder {
    pub(super) fn new(settings: &KafkaSource) -> Result<Self> {
        let copy = |(name, from): (&String, &String)| {
            let from = CString::new(from.as_str()).context("a name in `headers` has a NUL")?;
            Ok((name.clone(), from))
        };
        Ok(Self {
            format: settings.format,
            origin_headers: settings.origin_headers,
            topic_header: settings.topic_header.clone(),
            copied: settings.headers.iter().map(copy).collect::<Result<_>>()?,
        })
    }

    /// Adds the record to `reading`, in whose batch its partition is `stream`.
    #[inline]
    pub(super) fn add(
        &self,
        record: &Record<'_>,
        (partition, stream): (&Partition, StreamId),
        max_size: usize,
        reading: &mut Reading,
    ) {
        let datum = match self.datum(record) {
            Ok(datum) => datum,
            Err(reason) => {
                let whole = self.alone(record, None, partition);
                return reading.letters.push(Letter::new(whole.event(0), reason));
            }
        };
        let headers = datum.map_or(0, |it| it.header_count()) + OWN_HEADERS + self.copied.len();
        if headers > MAX_HEADERS || self.most_bytes(record) > max_size {
            let alone = self.alone(record, datum, partition);
            let event = alone.event(0);
            let reason = match (event.headers().len(), event.size()) {
                (count, _) if count > MAX_HEADERS => Some(too_many(count)),
                (_, size) if size > max_size => Some(format!(
                    "the event is {size} bytes; `max-event-size` is {max_size}"
                )),
                _ => None,
            };
            if let Some(reason) = reason {
                return reading.letters.push(Letter::new(event, reason));
            }
        }
        self.push(record, datum, partition, &mut reading.batch, stream);
    }

    fn datum<'a>(&self, record: &'a Record<'_>) -> Result<Option<Datum<'a>>, String> {
        if self.format == RecordFormat::Body {
            return Ok(None);
        }
        match Reader::new(record.value()).event() {
            Ok(datum) if datum.header_count() > MAX_HEADERS => Err(too_many(datum.header_count())),
            Ok(datum) => Ok(Some(datum)),
            Err(error) => Err(format!(
                "the record is not a Flume event ({error}); for plain values, set `format` to `body`"
            )),
        }
    }

    /// No less than the event's size. A byte that is not UTF-8 becomes three in a header.
    fn most_bytes(&self, record: &Record<'_>) -> usize {
        let copied = self.copied.iter();
        let copied: usize = copied
            .map(|(name, from)| name.len() + record.header(from).map_or(0, <[u8]>::len))
            .sum();
        let read = record.value().len() + record.key().map_or(0, <[u8]>::len) + copied;
        3 * read + self.topic_header.len() + ORIGIN_BYTES
    }

    #[cold]
    fn alone(&self, record: &Record<'_>, datum: Option<Datum<'_>>, from: &Partition) -> Batch {
        let mut batch = Batch::new();
        let stream = batch.stream(&from.key);
        self.push(record, datum, from, &mut batch, stream);
        batch
    }

    /// As in Flume, a datum's headers win over those of the origin, and the key over both.
    #[inline]
    fn push(
        &self,
        record: &Record<'_>,
        datum: Option<Datum<'_>>,
        from: &Partition,
        batch: &mut Batch,
        stream: StreamId,
    ) {
        let offset = record.offset();
        if self.origin_headers {
            let mut digits = itoa::Buffer::new();
            let time = record.time_ms().unwrap_or(batch.arrived_ms());
            batch.add_header("timestamp", digits.format(time));
            batch.add_header("partition", digits.format(from.place.partition));
            batch.add_header("offset", digits.format(offset));
            if !self.topic_header.is_empty() {
                batch.set_header(&self.topic_header, &from.place.topic);
            }
        }
        if let Some(datum) = datum {
            datum.headers(|name, value| batch.set_header(name, value));
        }
        if let Some(key) = record.key() {
            batch.set_header("key", &text(key));
        }
        for (name, from) in &self.copied {
            if let Some(value) = record.header(from) {
                batch.set_header(name, &text(value));
            }
        }
        let body = datum.map_or(record.value(), |datum| datum.body());
        batch.push(Origin { stream, offset }, body);
    }
}

fn too_many(count: usize) -> String {
    format!("the event has {count} headers; the limit is {MAX_HEADERS}")
}

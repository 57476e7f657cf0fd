//! Flume's JSON form of a list of events, read one event at a time.

use std::borrow::Cow;
use std::fmt;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use flumewasm_event::limits::MAX_HEADERS;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Failure;

const FORM: &str = r#"[{"headers": {"name": "value"}, "body": "text"}]"#;

#[derive(Deserialize)]
pub(super) struct Event {
    headers: Option<Headers>,
    body: Option<Text>,
}

struct Headers(Vec<(String, Text)>);

/// A string, or a number or boolean as it was spelt.
struct Text(String);

impl Event {
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        let headers = self.headers.iter().flat_map(|headers| &headers.0);
        headers.map(|(name, value)| (&**name, &*value.0))
    }

    pub fn body(&self) -> &str {
        self.body.as_ref().map_or("", |body| &body.0)
    }
}

/// The body as text, in the character set that its byte-order mark or content type names.
pub(super) fn decode<'a>(
    body: &'a [u8],
    content_type: Option<&str>,
) -> Result<Cow<'a, str>, Failure> {
    let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
    let mut parameters = content_type.split(';');
    let label = parameters.find_map(|parameter| parameter.trim().strip_prefix("charset="));
    let named = match label.map(|label| label.trim_matches('"')) {
        None => UTF_8,
        // As in Java; browsers take it to be little-endian.
        Some("utf-16") => UTF_16BE,
        Some(label) => Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            let reason = format!("the character set {label:?} is not supported; use UTF-8");
            Failure::Answer("415 Unsupported Media Type", reason)
        })?,
    };
    let (charset, mark) = Encoding::for_bom(body).unwrap_or((named, 0));
    let text = charset.decode_without_bom_handling_and_without_replacement(&body[mark..]);
    text.ok_or_else(|| Failure::bad_request(format!("the body is not valid {}", charset.name())))
}

/// Hands each event to `take`, until one fails.
pub(super) fn events(
    text: &str,
    take: impl FnMut(Event) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let (mut json, mut failure) = (serde_json::Deserializer::from_str(text), None);
    let read = json.deserialize_seq(Each(take, &mut failure));
    read.and_then(|()| json.end()).map_err(|error| {
        failure.unwrap_or_else(|| Failure::bad_request(format!("{error}; send {FORM}")))
    })
}

struct Each<'a, F>(F, &'a mut Option<Failure>);

impl<'de, F: FnMut(Event) -> Result<(), Failure>> Visitor<'de> for Each<'_, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an array of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut events: A) -> Result<(), A::Error> {
        while let Some(event) = events.next_element()? {
            if let Err(failure) = self.0(event) {
                *self.1 = Some(failure);
                return Err(A::Error::custom("the event was not taken"));
            }
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Headers {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object of headers")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut headers: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = headers.next_entry::<String, Option<Text>>()? {
            self.0.extend(value.map(|value| (name, value)));
            if self.0.len() > MAX_HEADERS {
                let reason = format!("an event has more than {MAX_HEADERS} headers");
                return Err(A::Error::custom(reason));
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(json)?.get();
        match raw.bytes().next() {
            Some(b'"') => serde_json::from_str(raw).map_err(D::Error::custom),
            Some(b'{' | b'[') => Err(D::Error::custom("a body or header is not a string")),
            _ => Ok(raw.to_owned()),
        }
        .map(Self)
    }
}

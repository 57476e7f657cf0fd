//! JSON's syntax.
//!
//! A scanner checks it and hands over each member's text. So no tree is built, and a number reaches
//! its column with every digit that it was written with. `serde_json` words the errors.

use std::fmt;

use flumewasm_json::{scan, utf8};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::scalar::NOT_UTF8;
use crate::Unfit;

/// How deep arrays and objects may lie within each other.
const MAX_DEPTH: usize = 128;

/// The text of a body that begins as an object does and is not too deep, without outer blanks.
#[inline]
pub(super) fn object(body: &[u8]) -> Result<&str, Unfit> {
    let json: &str = utf8(body).ok_or_else(|| Unfit::body(NOT_UTF8))?;
    let json: &str = json.trim_ascii();
    if !json.starts_with('{') {
        return Err(Unfit::body("is not a JSON object"));
    }
    if too_deep(json) {
        return Err(Unfit::body(format_args!(
            "nests more than {MAX_DEPTH} deep"
        )));
    }
    Ok(json)
}

fn too_deep(json: &str) -> bool {
    let openings = || memchr::memchr2_iter(b'[', b'{', json.as_bytes());
    if json.len() < 2 * MAX_DEPTH || openings().nth(MAX_DEPTH).is_none() {
        return false;
    }
    let (mut depth, mut quoted): (usize, bool) = (0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !quoted && depth == MAX_DEPTH => return true,
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// A value as a message shows it.
#[inline]
pub(super) fn bare(json: &str) -> &str {
    let text: Option<&str> = json.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    text.unwrap_or(json)
}

/// Calls `each` with the text of every key and value of an object, or element of an array.
#[inline]
pub(super) fn members<'a>(
    json: &'a str,
    mut each: impl FnMut(&'a str, &'a str) -> Result<(), Unfit>,
) -> Result<(), Unfit> {
    let mut refusal: Option<Unfit> = None;
    let end: Option<usize> = scan::members(json.as_bytes(), 0, |key, value| {
        let outcome: Result<(), Unfit> = each(&json[key], &json[value]);
        outcome.map_err(|unfit| refusal = Some(unfit)).ok()
    });
    if end == Some(json.len()) {
        return Ok(());
    }
    Err(refusal.unwrap_or_else(|| syntax_error(json)))
}

/// Says what is wrong with an object, and where.
#[cold]
fn syntax_error(json: &str) -> Unfit {
    match serde_json::from_str::<Object>(json) {
        Err(error) => Unfit::body(format_args!("is not valid JSON: {error}")),
        Ok(Object) => Unfit::body("is not valid JSON"),
    }
}

/// The texts in an array of two elements.
pub(super) fn pair(json: &str) -> Option<[&str; 2]> {
    let pair: [&RawValue; 2] = serde_json::from_str(json).ok()?;
    Some(pair.map(RawValue::get))
}

/// Any object. Read member by member, its faults get better words than those of a [`RawValue`].
struct Object;

impl<'a> Deserialize<'a> for Object {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self)
    }
}

impl<'a> Visitor<'a> for Object {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self, A::Error> {
        while map.next_entry::<&RawValue, &RawValue>()?.is_some() {}
        Ok(self)
    }
}

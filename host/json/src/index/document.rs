//! Validates one body, and lists the members of its outer objects on a tape.
//!
//! An object's entry follows those of its members, so a tape is read from its end. That meets the
//! last of two members with the same name first.

use super::MAX_DEPTH;
use crate::scan::{self, blanks};

/// Is added to the end of a string with escapes, and of a container with blanks.
pub(super) const MARK: u32 = 1 << 31;

/// A document, or a member of an object. Offsets are into its body.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Where its name's opening quote is.
    pub key: u32,
    /// The bytes of its name, or [`Entry::ODD_NAME`].
    pub name_length: u16,
    /// How many of the entries before it lie within it. It is 0 if its members are not listed.
    pub inside: u16,
    pub start: u32,
    /// With the [`MARK`].
    pub end: u32,
}

impl Entry {
    /// The name has escapes or is very long, so it must be read again.
    pub const ODD_NAME: u16 = u16::MAX;
}

/// What is known of a value once it has been read.
#[derive(Clone, Copy)]
struct Value {
    end: u32,
    is_marked: bool,
    inside: u16,
}

impl Value {
    #[inline(always)]
    fn ending(end: usize, is_marked: bool) -> Self {
        Self {
            end: end as u32,
            is_marked,
            inside: 0,
        }
    }

    #[inline(always)]
    fn entry(self, start: usize) -> Entry {
        Entry {
            key: 0,
            name_length: 0,
            inside: self.inside,
            start: start as u32,
            end: self.end | (u32::from(self.is_marked) * MARK),
        }
    }
}

/// The entries, and how many there may be by the end of this document.
struct Tape<'a> {
    entries: &'a mut Vec<Entry>,
    limit: usize,
}

/// Whether a body in UTF-8 is a document. If so, it adds the members of `levels` of objects, as far
/// as they have room, and then the document itself.
#[inline]
pub(super) fn scan(body: &[u8], levels: usize, entries: &mut Vec<Entry>) -> bool {
    let before = entries.len();
    let limit = before + (body.len() / 8 + 4).min(usize::from(u16::MAX) - 1);
    let has_mark = body.starts_with("\u{feff}".as_bytes());
    let start = blanks(body, if has_mark { 3 } else { 0 });
    let root = container(body, start, 1, levels, &mut Tape { entries, limit });
    let Some(root) = root.filter(|root| blanks(body, root.end as usize) == body.len()) else {
        entries.truncate(before);
        return false;
    };
    entries.push(root.entry(start));
    true
}

/// The entry of a value in a document that has been validated.
pub(super) fn entry_at(body: &[u8], start: usize) -> Option<Entry> {
    let (entries, limit) = (&mut Vec::new(), 0);
    let found = value(body, start, 0, 0, &mut Tape { entries, limit })?;
    Some(found.entry(start))
}

/// The first byte of the next token, to which `at` moves. Compact text takes only the first test.
#[inline(always)]
fn token(json: &[u8], at: &mut usize, has_blanks: &mut bool) -> Option<u8> {
    let byte = *json.get(*at)?;
    if byte > b' ' {
        return Some(byte);
    }
    *has_blanks = true;
    *at = blanks(json, *at);
    json.get(*at).copied()
}

#[inline(never)]
fn container(
    json: &[u8],
    start: usize,
    depth: usize,
    levels: usize,
    tape: &mut Tape<'_>,
) -> Option<Value> {
    let (is_object, closing) = match json.get(start)? {
        _ if depth > MAX_DEPTH => return None,
        b'{' => (true, b'}'),
        b'[' => (false, b']'),
        _ => return None,
    };
    let mut is_listed = is_object && levels > 0;
    let levels = if is_listed { levels - 1 } else { 0 };
    let (first, mut at, mut has_blanks) = (tape.entries.len(), start + 1, false);
    let mut next = token(json, &mut at, &mut has_blanks)?;
    if next != closing {
        loop {
            let (key, mut name_length) = (at as u32, Entry::ODD_NAME);
            if is_object {
                if next != b'"' {
                    return None;
                }
                let name = string(json, at)?;
                if !name.is_marked {
                    name_length = (name.end - key - 2).min(Entry::ODD_NAME.into()) as u16;
                }
                at = name.end as usize;
                if token(json, &mut at, &mut has_blanks)? != b':' {
                    return None;
                }
                at += 1;
                next = token(json, &mut at, &mut has_blanks)?;
            }
            let found = value(json, at, depth, levels, tape)?;
            has_blanks |= found.is_marked && next != b'"';
            is_listed &= tape.entries.len() < tape.limit;
            if is_listed {
                tape.entries.push(Entry {
                    key,
                    name_length,
                    ..found.entry(at)
                });
            }
            at = found.end as usize;
            match token(json, &mut at, &mut has_blanks)? {
                b',' => at += 1,
                byte if byte == closing => break,
                _ => return None,
            }
            next = token(json, &mut at, &mut has_blanks)?;
        }
    }
    if !is_listed {
        tape.entries.truncate(first);
    }
    Some(Value {
        inside: (tape.entries.len() - first) as u16,
        ..Value::ending(at + 1, has_blanks)
    })
}

/// Any value, inside `depth` containers.
#[inline(always)]
fn value(
    json: &[u8],
    at: usize,
    depth: usize,
    levels: usize,
    tape: &mut Tape<'_>,
) -> Option<Value> {
    // Tests in order of likelihood are predicted better than a jump table.
    let first = *json.get(at)?;
    if first == b'"' {
        string(json, at)
    } else if first <= b'9' {
        Some(Value::ending(scan::number(json, at)?, false))
    } else if first | 0x20 == b'{' {
        container(json, at, depth + 1, levels, tape)
    } else {
        match json[at..] {
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Some(at + 4),
            [b'f', b'a', b'l', b's', b'e', ..] => Some(at + 5),
            _ => None,
        }
        .map(|end| Value::ending(end, false))
    }
}

// Inlined without optimisation, it would make each level of nesting take kilobytes of stack.
#[cfg_attr(not(debug_assertions), inline(always))]
fn string(json: &[u8], start: usize) -> Option<Value> {
    let at = scan::plain_text(json, start + 1);
    if json.get(at) == Some(&b'"') {
        return Some(Value::ending(at + 1, false));
    }
    Some(Value::ending(escaped_string(json, start)?, true))
}

#[inline(never)]
fn escaped_string(json: &[u8], start: usize) -> Option<usize> {
    scan::string(json, start)
}

//! Where a JSON value ends, if it is well formed.
//!
//! Each function takes the place where something begins and gives the place after it, or `None` if
//! the text is not JSON. It accepts exactly what `serde_json` does. The caller bounds the depth.

use std::ops::Range;

use crate::vector::{WIDTH, special_bytes};

/// The place after any blanks.
#[inline]
pub fn blanks(json: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = json.get(at) {
        at += 1;
    }
    at
}

/// The place of the first quote, backslash or control character, or else of the end.
#[inline(always)]
pub fn plain_text(json: &[u8], mut at: usize) -> usize {
    while let Some(bytes) = json.get(at..).and_then(<[u8]>::first_chunk) {
        match special_bytes(bytes) {
            0 => at += WIDTH,
            marks => return at + marks.trailing_zeros() as usize,
        }
    }
    last_plain_text(json, at)
}

/// Like [`plain_text`], where less than a vector is left.
fn last_plain_text(json: &[u8], at: usize) -> usize {
    let rest: &[u8] = json.get(at..).unwrap_or_default();
    let marks: u64 = match json.last_chunk() {
        Some(last) => u64::from(special_bytes(last)) << rest.len() >> WIDTH,
        None => {
            let mut padded = [0; WIDTH];
            padded[..rest.len()].copy_from_slice(rest);
            special_bytes(&padded).into()
        }
    };
    at + rest.len().min(marks.trailing_zeros() as usize)
}

/// A string, with its quotes.
#[inline(always)]
pub fn string(json: &[u8], mut at: usize) -> Option<usize> {
    at = mark(json, at, b'"')?;
    loop {
        at = plain_text(json, at);
        match *json.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at = escape(json, at + 1)?,
            _ => return None,
        }
    }
}

#[inline]
fn escape(json: &[u8], at: usize) -> Option<usize> {
    match json.get(at..)? {
        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(at + 1),
        [b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => Some(at + 5),
        _ => None,
    }
}

#[inline]
fn mark(json: &[u8], at: usize, mark: u8) -> Option<usize> {
    (json.get(at) == Some(&mark)).then_some(at + 1)
}

/// One digit or more.
#[inline]
fn digits(json: &[u8], at: usize) -> Option<usize> {
    let count: usize = json
        .get(at..)?
        .iter()
        .take_while(|it| it.is_ascii_digit())
        .count();
    (count > 0).then_some(at + count)
}

/// A number, of any size.
#[inline]
pub fn number(json: &[u8], mut at: usize) -> Option<usize> {
    at = mark(json, at, b'-').unwrap_or(at);
    at = mark(json, at, b'0').or_else(|| digits(json, at))?;
    if let Some(fraction) = mark(json, at, b'.') {
        at = digits(json, fraction)?;
    }
    match json.get(at..)? {
        [b'e' | b'E', b'+' | b'-', ..] => digits(json, at + 2),
        [b'e' | b'E', ..] => digits(json, at + 1),
        _ => Some(at),
    }
}

/// Any value, with no blanks before it.
#[inline(always)]
pub fn value(json: &[u8], at: usize) -> Option<usize> {
    match json.get(at..)? {
        [b'"', ..] => string(json, at),
        [b'{' | b'[', ..] => nested(json, at),
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Some(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(at + 5),
        _ => number(json, at),
    }
}

#[inline(never)]
fn nested(json: &[u8], at: usize) -> Option<usize> {
    members(json, at, |_, _| Some(()))
}

/// Goes through an object or an array, and shows `each` where every key and value lies, for as long
/// as that says `Some`. The key of an element is empty.
#[inline]
pub fn members(
    json: &[u8],
    mut at: usize,
    mut each: impl FnMut(Range<usize>, Range<usize>) -> Option<()>,
) -> Option<usize> {
    let (has_keys, closing): (bool, u8) = match json.get(at)? {
        b'{' => (true, b'}'),
        b'[' => (false, b']'),
        _ => return None,
    };
    at = blanks(json, at + 1);
    if let Some(end) = mark(json, at, closing) {
        return Some(end);
    }
    loop {
        let mut key: Range<usize> = at..at;
        if has_keys {
            key.end = string(json, at)?;
            at = blanks(json, mark(json, blanks(json, key.end), b':')?);
        }
        let end: usize = value(json, at)?;
        each(key, at..end)?;
        at = blanks(json, end);
        match mark(json, at, b',') {
            Some(next) => at = blanks(json, next),
            None => return mark(json, at, closing),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    #[test]
    fn plain_text_ends_at_the_first_special_byte_however_near_the_end_that_is() {
        for length in 0..3 * WIDTH {
            for special in 0..=length {
                let json = Vec::from_iter((0..length).map(|at| b"a\""[usize::from(at == special)]));
                for at in 0..=length {
                    let expected: usize = if at <= special { special } else { length };
                    assert_eq!(plain_text(&json, at), expected);
                }
            }
        }
    }

    #[test]
    fn it_accepts_exactly_what_serde_json_does() {
        let samples = [
            r#"{"a":[1,-0.5e+10,true,false,null,{}],"key of some length":"é\"\\\/\b\u00e9\ud83d x"}"#,
            "[ [ ] ,\t{ \"\" : 10E2 ,\r\n\"b\" : \"\u{7f}]#!\" } , 0 ]",
        ];
        let pieces = b"{}[]\",:\\u019-+.eEtfn \t\n\0\x1f\x20\x21\x23\x5d\x7fa";
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for sample in samples.iter().cycle().take(40_000) {
            let mut json: Vec<u8> = sample.as_bytes().into();
            for _ in 0..random.usize(1..3) {
                let (at, piece) = (random.usize(1..json.len()), *random.choice(pieces).unwrap());
                match random.u8(..3) {
                    0 => json[at] = piece,
                    1 => json.insert(at, piece),
                    _ => _ = json.remove(at),
                }
            }
            let Ok(text) = str::from_utf8(&json) else {
                continue;
            };
            let ours: bool = nested(&json, 0).is_some_and(|end| blanks(&json, end) == json.len());
            assert_eq!(
                ours,
                serde_json::from_str::<&RawValue>(text).is_ok(),
                "{text}"
            );
            accepted += usize::from(ours);
        }
        assert!(accepted > 4000, "{accepted}");
    }
}

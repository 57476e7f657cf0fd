//! The grammar. Each rule takes where its first byte is, and returns where it ends.

use super::block::next_special;
use super::{Error, MAX_DEPTH, Problem};

/// Where a value lies in its document.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
    /// A string has no escapes; a container has no blanks between its tokens.
    pub plain: bool,
}

/// Validates a body, showing `visit` the text and each member or item of the root.
#[inline(always)]
pub(super) fn document(
    body: &[u8],
    mut visit: impl FnMut(&str, Option<Span>, Span),
) -> Result<(&str, Span), Error> {
    let Ok(text) = simdutf8::basic::from_utf8(body) else {
        let offset = str::from_utf8(body).map_or_else(|why| why.valid_up_to(), str::len);
        return Err(error(Problem::NotUtf8, offset));
    };
    let mark = if text.starts_with('\u{feff}') { 3 } else { 0 };
    let start = after_blanks(body, mark);
    if !matches!(peek(body, start), b'{' | b'[') {
        return Err(error(Problem::NotContainer, start));
    }
    let root = container(body, start, 1, |key, value| visit(text, key, value))?;
    match after_blanks(body, root.end) {
        end if end == body.len() => Ok((text, root)),
        end => Err(error(Problem::Trailing, end)),
    }
}

#[cold]
fn error(problem: Problem, offset: usize) -> Error {
    Error { problem, offset }
}

#[inline(always)]
fn unexpected(bytes: &[u8], at: usize) -> Error {
    if at < bytes.len() {
        error(Problem::Syntax, at)
    } else {
        error(Problem::Truncated, bytes.len())
    }
}

/// Past the end this gives NUL, which no rule accepts.
#[inline(always)]
pub(super) fn peek(bytes: &[u8], at: usize) -> u8 {
    bytes.get(at).copied().unwrap_or(0)
}

#[inline(always)]
pub(super) fn after_blanks(bytes: &[u8], mut at: usize) -> usize {
    while matches!(peek(bytes, at), b' ' | b'\t' | b'\n' | b'\r') {
        at += 1;
    }
    at
}

/// The next token's first byte, moving `at` to it. Compact text takes only the first test.
#[inline(always)]
fn token(bytes: &[u8], at: &mut usize, plain: &mut bool) -> u8 {
    let byte = peek(bytes, *at);
    if byte > b' ' {
        return byte;
    }
    *plain = false;
    *at = after_blanks(bytes, *at);
    peek(bytes, *at)
}

/// An object or array. `visit` gets each member's key and value, or `None` and each item.
#[inline(always)]
pub(super) fn container(
    bytes: &[u8],
    start: usize,
    depth: usize,
    mut visit: impl FnMut(Option<Span>, Span),
) -> Result<Span, Error> {
    let is_object = peek(bytes, start) == b'{';
    let close = if is_object { b'}' } else { b']' };
    let (mut at, mut plain) = (start + 1, true);
    let mut next = token(bytes, &mut at, &mut plain);
    if next != close {
        loop {
            let mut key = None;
            if is_object {
                if next != b'"' {
                    return Err(unexpected(bytes, at));
                }
                at = key.insert(string(bytes, at)?).end;
                if token(bytes, &mut at, &mut plain) != b':' {
                    return Err(unexpected(bytes, at));
                }
                at += 1;
                next = token(bytes, &mut at, &mut plain);
            }
            let found = value(bytes, at, next, depth)?;
            plain &= found.plain | (next == b'"');
            visit(key, found);
            at = found.end;
            match token(bytes, &mut at, &mut plain) {
                b',' => at += 1,
                byte if byte == close => break,
                _ => return Err(unexpected(bytes, at)),
            }
            next = token(bytes, &mut at, &mut plain);
        }
    }
    let end = at + 1;
    Ok(Span { start, end, plain })
}

#[inline(never)]
fn nested(bytes: &[u8], start: usize, depth: usize) -> Result<Span, Error> {
    if depth > MAX_DEPTH {
        return Err(error(Problem::TooDeep, start));
    }
    container(bytes, start, depth, |_, _| ())
}

/// Any value, whose first byte is `first`, inside `depth` containers.
#[inline(always)]
pub(super) fn value(bytes: &[u8], start: usize, first: u8, depth: usize) -> Result<Span, Error> {
    // Tests in order of likelihood are predicted better than a jump table.
    let end = if first == b'"' {
        return string(bytes, start);
    } else if first <= b'9' {
        number(bytes, start)?
    } else if first | 0x20 == b'{' {
        return nested(bytes, start, depth + 1);
    } else {
        match bytes[start..].first_chunk::<4>() {
            Some(b"true" | b"null") => start + 4,
            Some(b"fals") if peek(bytes, start + 4) == b'e' => start + 5,
            _ => return Err(unexpected(bytes, start)),
        }
    };
    let plain = true;
    Ok(Span { start, end, plain })
}

// Inlined without optimisation, this and `number` would make each level of nesting take kilobytes.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn string(bytes: &[u8], start: usize) -> Result<Span, Error> {
    let at = next_special(bytes, start + 1);
    if peek(bytes, at) == b'"' {
        let (end, plain) = (at + 1, true);
        return Ok(Span { start, end, plain });
    }
    let (end, plain) = (rest_of_escaped(bytes, at)?, false);
    Ok(Span { start, end, plain })
}

#[inline(never)]
fn rest_of_escaped(bytes: &[u8], mut at: usize) -> Result<usize, Error> {
    while peek(bytes, at) == b'\\' {
        at += match peek(bytes, at + 1) {
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => 2,
            b'u' if (2..6).all(|digit| peek(bytes, at + digit).is_ascii_hexdigit()) => 6,
            _ => return Err(unexpected(bytes, at + 1)),
        };
        at = next_special(bytes, at);
    }
    match peek(bytes, at) {
        b'"' => Ok(at + 1),
        _ => Err(unexpected(bytes, at)),
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn number(bytes: &[u8], start: usize) -> Result<usize, Error> {
    let mut at = start + usize::from(peek(bytes, start) == b'-');
    at = match peek(bytes, at) {
        b'0' => at + 1,
        _ => digits(bytes, at)?,
    };
    if peek(bytes, at) == b'.' {
        at = digits(bytes, at + 1)?;
    }
    if peek(bytes, at) | 0x20 == b'e' {
        let sign = usize::from(matches!(peek(bytes, at + 1), b'+' | b'-'));
        at = digits(bytes, at + 1 + sign)?;
    }
    Ok(at)
}

/// One digit or more, eight at a time.
#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> Result<usize, Error> {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    let mut at = start;
    loop {
        let Some(&word) = bytes.get(at..).and_then(<[u8]>::first_chunk::<8>) else {
            while peek(bytes, at).is_ascii_digit() {
                at += 1;
            }
            break;
        };
        // Digits become 0 to 9; adding 0x76 sets the top bit of anything larger. A carry can
        // only spoil bytes after the first that is not a digit.
        let values = u64::from_le_bytes(word) ^ (EACH * 0x30);
        let others = (values.wrapping_add(EACH * 0x76) | values) & (EACH * 0x80);
        at += others.trailing_zeros() as usize / 8;
        if others != 0 {
            break;
        }
    }
    if at == start {
        return Err(unexpected(bytes, at));
    }
    Ok(at)
}

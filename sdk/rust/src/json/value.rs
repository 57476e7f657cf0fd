//! Reading text that is known to be valid.

use std::borrow::Cow;
use std::fmt;

use super::path::Path;
use super::scan::{self, Span};
use crate::bytes::equal;

/// The type of a [`Value`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// A valid JSON value, borrowed from its document. It displays as compact JSON.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    raw: &'a str,
    /// See [`Span::plain`].
    plain: bool,
}

impl<'a> Value<'a> {
    #[inline]
    pub(super) fn new(text: &'a str, span: Span) -> Self {
        Self {
            raw: &text[span.start..span.end],
            plain: span.plain,
        }
    }

    /// Its type.
    #[inline]
    pub fn kind(self) -> Kind {
        match self.raw.as_bytes()[0] {
            b'"' => Kind::String,
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'n' => Kind::Null,
            b't' | b'f' => Kind::Bool,
            _ => Kind::Number,
        }
    }

    /// The value as it was written, with a string's quotes and escapes.
    #[inline]
    pub fn raw(self) -> &'a str {
        self.raw
    }

    /// Whether it has no blanks between its tokens.
    #[inline]
    pub fn is_compact(self) -> bool {
        self.plain || self.raw.starts_with('"')
    }

    /// A string's content, or a number or boolean as written. `None` for anything else. Only a
    /// string with escapes allocates. Half a surrogate pair becomes U+FFFD.
    #[inline]
    pub fn text(self) -> Option<Cow<'a, str>> {
        let written = self.written()?;
        if self.plain {
            return Some(Cow::Borrowed(written));
        }
        let mut text = String::with_capacity(written.len());
        unescape(written, &mut text);
        Some(Cow::Owned(text))
    }

    /// Like [`text`](Self::text), but decodes escapes into `scratch`, which can be used again.
    #[inline]
    pub fn text_in<'s>(self, scratch: &'s mut String) -> Option<&'s str>
    where
        'a: 's,
    {
        let written = self.written()?;
        if self.plain {
            return Some(written);
        }
        scratch.clear();
        unescape(written, scratch);
        Some(scratch)
    }

    #[inline]
    fn written(self) -> Option<&'a str> {
        match self.raw.as_bytes()[0] {
            b'"' => Some(&self.raw[1..self.raw.len() - 1]),
            b'{' | b'[' | b'n' => None,
            _ => Some(self.raw),
        }
    }

    /// A number written as an integer that fits.
    pub fn as_i64(self) -> Option<i64> {
        self.raw.parse().ok()
    }

    /// A number, rounded to the nearest `f64`.
    pub fn as_f64(self) -> Option<f64> {
        self.raw.parse().ok()
    }

    /// `true` or `false`.
    pub fn as_bool(self) -> Option<bool> {
        self.raw.parse().ok()
    }

    /// An object's member of that name.
    pub fn get(self, name: &str) -> Option<Self> {
        member(self.raw, self.span(), name).map(|span| Self::new(self.raw, span))
    }

    /// The value at a path below this one.
    pub fn find(self, path: &Path) -> Option<Self> {
        let span = path.follow(0, self.raw, self.span())?;
        Some(Self::new(self.raw, span))
    }

    /// An object's keys and values, in order; nothing for other types.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        children(self.raw, self.span()).map_while(move |(key, value)| {
            let key = Self::new(self.raw, key?).text()?;
            Some((key, Self::new(self.raw, value)))
        })
    }

    /// An array's items, in order; nothing for other types.
    pub fn items(self) -> impl Iterator<Item = Self> {
        items(self.raw, self.span()).map(move |item| Self::new(self.raw, item))
    }

    /// Pieces that together are the value with no blanks between its tokens.
    #[inline]
    pub fn compact(self) -> impl Iterator<Item = &'a str> {
        let (whole, spaced) = match self.is_compact() {
            true => (Some(self.raw), ""),
            false => (None, self.raw),
        };
        whole.into_iter().chain(compact(spaced))
    }

    fn span(self) -> Span {
        Span {
            start: 0,
            end: self.raw.len(),
            plain: self.plain,
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pieces = self.compact();
        pieces.try_for_each(|piece| formatter.write_str(piece))
    }
}

/// [`Value::compact`] for any stretch of a valid document that begins and ends outside a string.
pub fn compact(text: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = scan::after_blanks(bytes, at);
        at = start;
        while let Some(&byte) = bytes.get(at) {
            at = match byte {
                b'"' => scan::string(bytes, at).map_or(bytes.len(), |string| string.end),
                b' ' | b'\t' | b'\n' | b'\r' => break,
                _ => at + 1,
            };
        }
        (start < at).then(|| &text[start..at])
    })
}

/// A container's keys, if it has them, and values.
fn children(text: &str, parent: Span) -> impl Iterator<Item = (Option<Span>, Span)> {
    let bytes = text.as_bytes();
    let open = bytes[parent.start];
    // Always on the bracket, comma or colon before the next value.
    let mut at = parent.start;
    let mut next = move || {
        if !matches!(bytes[at], b'{' | b'[' | b',' | b':') {
            return None;
        }
        let start = scan::after_blanks(bytes, at + 1);
        let found = scan::value(bytes, start, bytes[start], 1).ok()?;
        at = scan::after_blanks(bytes, found.end);
        Some(found)
    };
    std::iter::from_fn(move || match open {
        b'{' => Some((Some(next()?), next()?)),
        _ => Some((None, next()?)),
    })
}

pub(super) fn items(text: &str, parent: Span) -> impl Iterator<Item = Span> {
    children(text, parent).map_while(|(key, item)| key.is_none().then_some(item))
}

pub(super) fn member(text: &str, parent: Span, name: &str) -> Option<Span> {
    if scan::peek(text.as_bytes(), parent.start) != b'{' {
        return None;
    }
    let mut last = None;
    let visit = |key: Option<Span>, value| {
        if key.is_some_and(|key| is_named(text, key, name)) {
            last = Some(value);
        }
    };
    scan::container(text.as_bytes(), parent.start, 1, visit).ok()?;
    last
}

#[inline(always)]
pub(super) fn is_named(text: &str, key: Span, name: &str) -> bool {
    if key.plain {
        key.end - key.start == name.len() + 2
            && equal(
                &text.as_bytes()[key.start + 1..key.end - 1],
                name.as_bytes(),
            )
    } else {
        unescapes_to(&text[key.start + 1..key.end - 1], name)
    }
}

#[cold]
fn unescapes_to(mut written: &str, name: &str) -> bool {
    std::iter::from_fn(|| next_char(&mut written)).eq(name.chars())
}

fn unescape(mut written: &str, text: &mut String) {
    while let Some(escape) = written.bytes().position(|byte| byte == b'\\') {
        text.push_str(&written[..escape]);
        written = &written[escape..];
        text.extend(next_char(&mut written));
    }
    text.push_str(written);
}

/// Takes one character, or the escape that stands for one.
fn next_char(written: &mut &str) -> Option<char> {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut chars = written.chars();
    let (decoded, length) = match (chars.next()?, chars.next()) {
        ('\\', Some('u')) => {
            let units = [unit(written), unit(&written[6..])].into_iter().flatten();
            let decoded = char::decode_utf16(units).next()?;
            let decoded = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
            (decoded, 6 * decoded.len_utf16())
        }
        ('\\', Some('b')) => ('\u{8}', 2),
        ('\\', Some('f')) => ('\u{c}', 2),
        ('\\', Some('n')) => ('\n', 2),
        ('\\', Some('r')) => ('\r', 2),
        ('\\', Some('t')) => ('\t', 2),
        ('\\', Some(itself)) => (itself, 2),
        (plain, _) => (plain, plain.len_utf8()),
    };
    *written = &written[length..];
    Some(decoded)
}

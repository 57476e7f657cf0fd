//! From bytes to text, and from a JSON string to the text that it stands for.

use std::borrow::Cow;

use crate::scan;

/// What `str::from_utf8` does, but with the widest vectors that the processor has.
#[inline]
pub fn utf8(bytes: &[u8]) -> Option<&str> {
    // Most events are short and ASCII, and a full check would spend longer on its last block.
    if bytes.is_ascii() {
        #[expect(unsafe_code)]
        // SAFETY: ASCII is UTF-8.
        return Some(unsafe { str::from_utf8_unchecked(bytes) });
    }
    match encoding_rs::UTF_8.decode_without_bom_handling_and_without_replacement(bytes)? {
        Cow::Borrowed(text) => Some(text),
        Cow::Owned(_) => str::from_utf8(bytes).ok(),
    }
}

/// The text of a well-formed JSON string, or `None` if it has half a surrogate pair.
/// `serde_json` would allocate for every string with an escape; this reuses `buffer`.
#[inline]
pub fn unquote<'a>(json: &'a str, buffer: &'a mut String) -> Option<&'a str> {
    unescape(json.strip_prefix('"')?.strip_suffix('"')?, buffer)
}

/// Like [`unquote`], for what lies between the quotes.
#[inline]
pub fn unescape<'a>(text: &'a str, buffer: &'a mut String) -> Option<&'a str> {
    if scan::plain_text(text.as_bytes(), 0) == text.len() {
        return Some(text);
    }
    buffer.clear();
    push_unescaped(text, None, buffer)?;
    Some(buffer)
}

/// Leaves in `buffer` what [`unescape`] gives, but with U+FFFD for half a surrogate pair.
pub(crate) fn unescape_lossily(text: &str, buffer: &mut String) {
    buffer.clear();
    push_unescaped(text, Some(char::REPLACEMENT_CHARACTER), buffer);
}

fn push_unescaped(text: &str, for_half_pair: Option<char>, buffer: &mut String) -> Option<()> {
    let mut at: usize = 0;
    loop {
        let end: usize = scan::plain_text(text.as_bytes(), at);
        buffer.push_str(text.get(at..end)?);
        let escape: &str = &text[end..];
        let unit = |at: usize| {
            let digits: &str = escape.get(at..at + 6)?.strip_prefix("\\u")?;
            u16::from_str_radix(digits, 16).ok()
        };
        let (character, length): (char, usize) = match *escape.as_bytes() {
            [] => return Some(()),
            [b'\\', b'u', ..] => {
                let units = [0, 6].into_iter().map_while(unit);
                let character: char = char::decode_utf16(units).next()?.ok().or(for_half_pair)?;
                (character, 6 * character.len_utf16())
            }
            [b'\\', b'b', ..] => ('\u{8}', 2),
            [b'\\', b'f', ..] => ('\u{c}', 2),
            [b'\\', b'n', ..] => ('\n', 2),
            [b'\\', b'r', ..] => ('\r', 2),
            [b'\\', b't', ..] => ('\t', 2),
            [b'\\', itself, ..] => (itself.into(), 2),
            _ => return None,
        };
        buffer.push(character);
        at = end + length;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_stands_for_what_serde_json_makes_of_it() {
        let long: &str = "so much plain text that it fills a vector";
        let escapes = r#"\" \\ \/ \b \f \n \r \t \u0000 \u00e9 \ud83d \ude00 é a"#;
        let pieces = Vec::from_iter(escapes.split(' ').chain([long]));
        let (mut random, mut buffer) = (fastrand::Rng::with_seed(1), String::new());
        for length in (0..8).cycle().take(4000) {
            let text = String::from_iter((0..length).map(|_| *random.choice(&pieces).unwrap()));
            let json: String = format!("\"{text}\"");
            let expected: Option<String> = serde_json::from_str(&json).ok();
            assert_eq!(unquote(&json, &mut buffer), expected.as_deref(), "{json}");
        }
    }
}

//! Characters and sets of them. Java's shorthands and letter case are ASCII unless a flag says so.

use crate::translate::{Flags, MAX_DEPTH, Reader};

const POSIX: [(&str, &str, &str); 13] = [
    // The name, its ASCII meaning, and its meaning under `(?U)`.
    ("Lower", "a-z", r"\p{Lowercase}"),
    ("Upper", "A-Z", r"\p{Uppercase}"),
    ("ASCII", r"\x00-\x7F", r"\x00-\x7F"),
    ("Alpha", "a-zA-Z", r"\p{Alphabetic}"),
    ("Digit", "0-9", r"\p{Nd}"),
    ("Alnum", "a-zA-Z0-9", r"\p{Alphabetic}\p{Nd}"),
    ("Punct", r"!-/:-@\x5B-`\x7B-\x7E", r"\p{P}"),
    ("Graph", r"!-\x7E", r"[^\p{White_Space}\p{Cc}\p{Cn}]"),
    ("Print", r"\x20-\x7E", r"[^\p{Cc}\p{Cn}]"),
    ("Blank", r"\x20\t", r"\t\p{Zs}"),
    ("Cntrl", r"\x00-\x1F\x7F", r"\p{Cc}"),
    ("XDigit", "0-9a-fA-F", r"\p{Nd}\p{Hex_Digit}"),
    ("Space", r"\x20\t-\r", r"\p{White_Space}"),
];

pub(crate) enum Escape {
    Char(char),
    /// In brackets, so that it can stand alone or within another set.
    Set(String),
}

pub(crate) fn hex(character: char) -> String {
    format!(r"\x{{{:X}}}", u32::from(character))
}

/// An atom that matches one character.
pub(crate) fn literal(character: char, flags: Flags) -> String {
    if flags.ignore_case {
        folded(format!("[{}]", range(character, character, flags)), flags)
    } else {
        hex(character)
    }
}

/// Applies `(?iu)`, which is Rust's own idea of ignoring case.
pub(crate) fn folded(set: String, flags: Flags) -> String {
    if flags.ignore_case && flags.unicode_case {
        format!("(?i:{set})")
    } else {
        set
    }
}

/// A range within a set, with the other case of its ASCII letters under `(?i)`.
fn range(first: char, last: char, flags: Flags) -> String {
    let mut items = format!("{}-{}", hex(first), hex(last));
    if flags.ignore_case {
        let letters = (first..=last.min('z')).filter(char::is_ascii_alphabetic);
        items.extend(letters.map(|letter| char::from(letter as u8 ^ 0x20)));
    }
    items
}

/// The set whose `[` has just been read.
pub(crate) fn bracketed(reader: &mut Reader, depth: usize) -> Result<String, String> {
    const UNCLOSED: &str = "a [ is not closed";
    if depth > MAX_DEPTH {
        return Err(format!("brackets nest more than {MAX_DEPTH} deep"));
    }
    let negation = if reader.eat("^") { "^" } else { "" };
    let mut items = String::new();
    loop {
        let first = match reader.next().ok_or(UNCLOSED)? {
            ']' if !items.is_empty() => return Ok(format!("[{negation}{items}]")),
            '[' => Escape::Set(bracketed(reader, depth + 1)?),
            '&' if reader.eat("&") => Escape::Set("&&".to_owned()),
            '\\' => escape(reader)?,
            plain => Escape::Char(plain),
        };
        match first {
            Escape::Set(set) => items += &set,
            Escape::Char(first) => {
                let dash_is_literal =
                    reader.rest.starts_with("-]") || reader.rest.starts_with("-[");
                let last = if !dash_is_literal && reader.eat("-") {
                    match reader.next().ok_or(UNCLOSED)? {
                        '\\' => escape(reader)?,
                        plain => Escape::Char(plain),
                    }
                } else {
                    Escape::Char(first)
                };
                match last {
                    Escape::Char(last) if first <= last => {
                        items += &range(first, last, reader.flags);
                    }
                    _ => return Err(format!("the range from {first} has no proper end")),
                }
            }
        }
    }
}

/// The character or set whose backslash has just been read.
pub(crate) fn escape(reader: &mut Reader) -> Result<Escape, String> {
    let letter = reader.next_raw().ok_or("it ends in a lone backslash")?;
    let unicode = reader.flags.unicode_classes;
    let items = match letter.to_ascii_lowercase() {
        'd' if unicode => r"\d",
        's' if unicode => r"\s",
        'w' if unicode => r"\w",
        'd' => "0-9",
        's' => r"\x20\t-\r",
        'w' => "a-zA-Z0-9_",
        'h' => r"\x20\t\xA0\x{1680}\x{180E}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}",
        'v' => r"\n-\r\x85\x{2028}\x{2029}",
        'p' => &property(reader)?,
        _ => {
            let code = code_point(reader, letter).and_then(char::from_u32);
            let problem = || format!(r"the escape that begins \{letter} is not supported");
            return code.map(Escape::Char).ok_or_else(problem);
        }
    };
    let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
    Ok(Escape::Set(format!("[{negation}{items}]")))
}

fn code_point(reader: &mut Reader, letter: char) -> Option<u32> {
    Some(match letter {
        'a' => 0x07,
        'e' => 0x1B,
        'f' => 0x0C,
        'n' => 0x0A,
        'r' => 0x0D,
        't' => 0x09,
        'c' => u32::from(reader.next_raw()?) ^ 0x40,
        '0' => {
            let most = if reader.rest.starts_with(['0', '1', '2', '3']) {
                3
            } else {
                2
            };
            let octal = reader.rest.chars().take_while(|digit| digit.is_digit(8));
            digits(reader, octal.take(most).count(), 8)?
        }
        'x' if reader.eat("{") => u32::from_str_radix(reader.until('}').ok()?, 16).ok()?,
        'x' => digits(reader, 2, 16)?,
        'u' => match digits(reader, 4, 16)? {
            high @ 0xD800..0xDC00 if reader.eat(r"\u") => {
                let low = digits(reader, 4, 16).filter(|low| (0xDC00..0xE000).contains(low))?;
                0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00)
            }
            unit => unit,
        },
        _ if letter.is_ascii_alphanumeric() => return None,
        itself => itself.into(),
    })
}

fn digits(reader: &mut Reader, count: usize, radix: u32) -> Option<u32> {
    let (digits, rest) = reader.rest.split_at_checked(count)?;
    reader.rest = rest;
    u32::from_str_radix(digits, radix).ok()
}

/// The items of the `\p` that has just been read.
fn property(reader: &mut Reader) -> Result<String, String> {
    let name = match reader.next_raw().ok_or(r"\p needs a name")? {
        '{' => reader.until('}')?.to_owned(),
        letter => letter.to_string(),
    };
    let name = match name.as_str() {
        "Lower" | "Upper" if reader.flags.ignore_case => "Alpha",
        "Ll" | "Lu" | "Lt" if reader.flags.ignore_case => "LC",
        name => name,
    };
    let bare = name.strip_prefix("Is").unwrap_or(name);
    if let Some(&(_, ascii, unicode)) = POSIX.iter().find(|(own, ..)| *own == bare) {
        let is_unicode = reader.flags.unicode_classes || bare != name;
        return Ok(if is_unicode { unicode } else { ascii }.to_owned());
    }
    let blocks = ["In", "blk=", "block=", "java"];
    if blocks.iter().any(|prefix| name.starts_with(prefix)) {
        let advice = r"use a script such as \p{IsHan}, a category or a range";
        return Err(format!(r"\p{{{name}}} is not supported; {advice}"));
    }
    Ok(format!(r"\p{{{bare}}}"))
}

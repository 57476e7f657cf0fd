//! Reading, encoding, hashing and logging text.

use std::iter::empty;

use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, Engine, GeneralPurpose, GeneralPurposeConfig};
use flumewasm_sdk::host;
use jaq_core::ValT as _;
use jaq_core::native::{bome, unary, v};
use jaq_json::{Error, Val, ValR};
use jaq_std::ValT;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};
use sha2::{Digest, Sha256};

use super::{Native, as_str};
use crate::json;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub fn natives() -> Vec<Native> {
    vec![
        // jaq's own two give no result for an empty string, which would drop the event.
        ("fromjson", v(0), |(_, text)| bome(from_json(&text))),
        ("_number", v(0), |(_, text)| bome(number(&text))),
        ("split", v(1), |cv| unary(cv, split)),
        ("join", v(1), |cv| unary(cv, join)),
        ("escape_html", v(0), |(_, text)| {
            bome(as_str(&text).map(escape_html))
        }),
        ("encode_uri", v(0), |(_, text)| {
            recode(&text, |bytes| {
                Ok(percent_encode(bytes, RESERVED).to_string().into())
            })
        }),
        ("decode_uri", v(0), |(_, text)| {
            recode(&text, |bytes| Ok(percent_decode(bytes).collect()))
        }),
        ("encode_base64", v(0), |(_, text)| {
            recode(&text, |bytes| Ok(BASE64.encode(bytes).into()))
        }),
        ("decode_base64", v(0), |(_, text)| {
            let not_base64 = |why| Error::str(format_args!("not base64: {why}"));
            recode(&text, |bytes| BASE64.decode(bytes).map_err(not_base64))
        }),
        ("sha256", v(0), |(_, value)| {
            let hex = |digest: [u8; 32]| digest.map(|byte| format!("{byte:02x}")).concat();
            bome(digest(&value).map(hex).map(Val::utf8_str))
        }),
        ("hash", v(0), |(_, value)| {
            // Seven hexadecimal digits, so that SQL and shells can work out the same number.
            let first = |[a, b, c, d, ..]: [u8; 32]| u32::from_be_bytes([a, b, c, d]) as usize >> 4;
            bome(digest(&value).map(first).map(Val::from))
        }),
        ("debug_empty", v(0), |(_, value)| {
            host::info(value);
            Box::new(empty())
        }),
        ("stderr_empty", v(0), |(_, value)| {
            host::warn(value);
            Box::new(empty())
        }),
    ]
}

fn recode<'a>(
    text: &Val,
    convert: impl Fn(&[u8]) -> Result<Vec<u8>, Error>,
) -> jaq_core::ValXs<'a, Val> {
    bome(text.try_as_bytes().and_then(convert).map(Val::utf8_str))
}

fn split(text: Val, separator: Val) -> ValR {
    if text.as_bytes().is_none() || separator.as_bytes().is_none() {
        let problem = format_args!("cannot split {text} at {separator}");
        return Err(Error::str(problem));
    }
    text / separator
}

fn join(cells: Val, separator: Val) -> ValR {
    let cells = cells.values().map(|cell| match cell? {
        Val::Null => Ok(Val::utf8_str("")),
        nested @ (Val::Arr(_) | Val::Obj(_)) => {
            Err(Error::str(format_args!("cannot join {nested}")))
        }
        scalar => Ok(scalar.into_string()),
    });
    let joined = cells.reduce(|text, cell| (text? + separator.clone())? + cell?);
    joined.unwrap_or_else(|| Ok(Val::utf8_str("")))
}

fn from_json(text: &Val) -> ValR {
    let value = json::read_any(text.try_as_bytes()?);
    value.ok_or_else(|| Error::str(format_args!("cannot parse {text} as JSON")))
}

/// Takes a plus sign and leading zeros, as jq does, and otherwise keeps the spelling.
fn number(text: &Val) -> ValR {
    let trimmed = as_str(text)?.trim();
    let (sign, unsigned) = match trimmed.strip_prefix('-') {
        Some(unsigned) => ("-", unsigned),
        None => ("", trimmed.strip_prefix('+').unwrap_or(trimmed)),
    };
    let digits = unsigned.trim_start_matches('0');
    let lacks_whole_part = digits.starts_with('.')
        || digits.len() < unsigned.len() && !digits.starts_with(|c: char| c.is_ascii_digit());
    let zero = if lacks_whole_part { "0" } else { "" };
    match json::read_any([sign, zero, digits].concat().as_bytes()) {
        Some(number @ Val::Num(_)) => Ok(number),
        _ => Err(Error::str(format_args!("cannot parse {text} as a number"))),
    }
}

fn escape_html(text: &str) -> Val {
    let entities = [
        ('&', "&amp;"),
        ('<', "&lt;"),
        ('>', "&gt;"),
        ('\'', "&#39;"),
        ('"', "&quot;"),
    ];
    let replace = |text: String, (sign, entity): (char, &str)| text.replace(sign, entity);
    Val::utf8_str(entities.into_iter().fold(text.to_owned(), replace))
}

/// Of a string's own bytes, and of any other value's JSON, so that `7` and `"7"` agree.
fn digest(value: &Val) -> Result<[u8; 32], Error> {
    Ok(match value.as_bytes() {
        Some(bytes) => Sha256::digest(bytes).into(),
        None => Sha256::digest(json::text(value).map_err(Error::str)?).into(),
    })
}

//! From text to one value, by the rules of Hive's text SerDe, except that nothing is cut off.

use std::str::FromStr;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use flumewasm_json::utf8;

use super::digits::ShortNumber;
use super::time::TimeReader;
use crate::{Decimal, Type, Value};

/// Java's decoder, which needs no padding.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

pub(super) const NOT_UTF8: &str =
    "is not valid UTF-8; if it is from a file, set the source's `charset`";

/// Why a value does not fit its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ScalarError {
    Malformed,
    OutOfRange,
    /// It has a fraction, and the type holds whole numbers.
    Fraction,
    TooLong,
    /// It has a time of day, and the type holds dates.
    TimeOfDay,
    NotUtf8,
    /// It is a JSON string whose escapes make no character.
    HalfSurrogate,
    /// It has more places than a column that was added for such numbers.
    Rounded,
    /// It is a number in CSV whose commas or points need `decimal-mark`.
    NoMark,
    /// It is not written as `decimal-mark` says.
    OtherMark,
    /// It is a long whole number in CSV, with an exponent.
    LostDigits,
    /// It is a number, and no setting says what it counts.
    NoEpoch,
    /// It is a number that makes no likely time in its unit.
    OtherUnit,
    /// Its digits could be a date or a count.
    DateOrCount,
    /// It is not written as `times` says.
    OtherPattern,
    /// It names a zone whose offset is not known.
    UnknownZone,
    /// It is an entry of a map, but not a key and a value.
    NoPair,
}

impl ScalarError {
    pub fn explain(self, kind: &Type) -> String {
        let form: &str = match kind {
            Type::Boolean => " (true or false)",
            Type::Binary => " (base64)",
            Type::Fixed(_) => " (base64 of that many bytes)",
            Type::Time => {
                " (such as 23:59:59.5); for a count since midnight, give its unit in `times`"
            }
            Type::Date => " (such as 2024-01-31); give any other pattern in `times`",
            Type::Timestamp | Type::Instant => {
                " (such as 2024-01-31T23:59:59Z); give any other pattern in `times`"
            }
            _ => "",
        };
        match self {
            Self::Malformed => format!("is not a valid {:.100}{form}", kind.to_string()),
            Self::OutOfRange => format!("is out of range for {kind}"),
            Self::Fraction => format!("has a fraction, which {kind} cannot hold"),
            Self::TooLong => format!("is too long for {kind}"),
            Self::TimeOfDay => "has a time of day, which date cannot hold; use timestamp".into(),
            Self::NotUtf8 => NOT_UTF8.into(),
            Self::HalfSurrogate => "has half of a surrogate pair, which is no character".into(),
            Self::Rounded => format!("has more places than {kind}; make the column a string"),
            Self::NoMark => "may have a decimal comma, or marks between thousands; set \
                             `decimal-mark` to \",\" or \".\", whichever begins a fraction"
                .into(),
            Self::OtherMark => "is no number with the `decimal-mark` that is set".into(),
            Self::LostDigits => "may be a long number that a spreadsheet has rounded; export it \
                                 with all its digits"
                .into(),
            Self::NoEpoch => "is a number; set `epoch` to what it counts, such as \"millis\", or \
                              give the column's format in `times`"
                .into(),
            Self::OtherUnit => "does not seem to count the unit that is set; give the column's \
                                own in `times`, such as \"epoch-days\" or \"epoch-micros\""
                .into(),
            Self::DateOrCount => "could be a date or a count since 1970; say which in `times`, as \
                                  in \"yyyyMMdd\" or \"epoch-seconds\""
                .into(),
            Self::NoPair => "is not an entry of a map, which is `[key, value]`".into(),
            Self::OtherPattern => "is no time in the column's pattern in `times`".into(),
            Self::UnknownZone => "names a zone that is not known; an abbreviation is read only if \
                                  `zone` goes by it at that time"
                .into(),
        }
    }
}

/// Converts a field of a delimited body, in which binary is base64 if it can be.
pub(super) fn from_bytes<'a>(
    kind: &Type,
    bytes: &'a [u8],
    times: &TimeReader,
    decoded: &'a mut Vec<u8>,
) -> Result<Value<'a>, ScalarError> {
    match kind {
        Type::Binary => Ok(Value::Binary(decode(bytes, decoded).unwrap_or(bytes))),
        _ => from_text(
            kind,
            utf8(bytes).ok_or(ScalarError::NotUtf8)?,
            times,
            decoded,
        ),
    }
}

/// Converts `text`. Empty text is NULL in a type that has no empty value.
pub(super) fn from_text<'a>(
    kind: &Type,
    text: &'a str,
    times: &TimeReader,
    decoded: &'a mut Vec<u8>,
) -> Result<Value<'a>, ScalarError> {
    Ok(match *kind {
        Type::String => Value::String(text),
        Type::Varchar(length) => Value::Varchar(at_most(text, length.into())?),
        Type::Char(length) => Value::Varchar(at_most(text.trim_end_matches(' '), length.into())?),
        Type::Binary => {
            Value::Binary(decode(text.as_bytes(), decoded).ok_or(ScalarError::Malformed)?)
        }
        _ if text.is_empty() => Value::Null,
        Type::Boolean if text.eq_ignore_ascii_case("true") => Value::Boolean(true),
        Type::Boolean if text.eq_ignore_ascii_case("false") => Value::Boolean(false),
        Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt => narrow(kind, integer(text)?)?,
        Type::Float => Value::Float(float(text)?),
        Type::Double => Value::Double(float(text)?),
        Type::Decimal { precision, scale } => Value::Decimal(decimal(text, precision, scale)?),
        Type::Date => Value::Date(times.date(text)?),
        Type::Timestamp => Value::Timestamp(times.timestamp(text)?),
        Type::Instant => Value::Instant(times.instant(text)?),
        Type::Time => Value::Time(times.time(text)?),
        Type::Uuid => {
            let uuid = uuid::Uuid::try_parse(trim(text));
            Value::Uuid(uuid.map_err(|_| ScalarError::Malformed)?.into_bytes())
        }
        Type::Fixed(length) => {
            let bytes = decode(text.as_bytes(), decoded).filter(|it| it.len() == length as usize);
            Value::Binary(bytes.ok_or(ScalarError::Malformed)?)
        }
        Type::Boolean | Type::Array(_) | Type::Map(..) | Type::Struct(_) => {
            return Err(ScalarError::Malformed);
        }
    })
}

/// Converts a JSON number, which unlike text may be a boolean, or an integer with an exponent.
#[inline]
pub(super) fn from_number<'a>(
    kind: &Type,
    text: &'a str,
    times: &TimeReader,
    decoded: &'a mut Vec<u8>,
) -> Result<Value<'a>, ScalarError> {
    // Most numbers are as Rust reads them. The others, and every error, take the long way.
    match kind {
        Type::Int if let Ok(number) = text.parse() => return Ok(Value::Int(number)),
        Type::BigInt if let Ok(number) = text.parse() => return Ok(Value::BigInt(number)),
        Type::Double if let Some(number) = text.parse().ok().filter(|it: &f64| it.is_finite()) => {
            return Ok(Value::Double(number));
        }
        Type::Date | Type::Timestamp | Type::Instant => times.admit_number()?,
        _ => {}
    }
    match (kind, from_text(kind, text, times, decoded)) {
        (Type::Boolean, _) if text == "0" || text == "1" => Ok(Value::Boolean(text == "1")),
        (
            Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt,
            Err(ScalarError::Malformed),
        ) => narrow(
            kind,
            exact(text, 0)?
                .try_into()
                .map_err(|_| ScalarError::OutOfRange)?,
        ),
        (Type::Binary | Type::Fixed(_) | Type::Uuid, _) => Err(ScalarError::Malformed),
        (_, converted) => converted,
    }
}

fn decode<'a>(base64: &[u8], decoded: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    decoded.clear();
    BASE64.decode_vec(base64, decoded).ok()?;
    Some(decoded)
}

fn at_most(text: &str, characters: usize) -> Result<&str, ScalarError> {
    let fits: bool = text.len() <= characters || text.chars().nth(characters).is_none();
    fits.then_some(text).ok_or(ScalarError::TooLong)
}

/// What Java's `trim` does.
#[inline]
pub(super) fn trim(text: &str) -> &str {
    match text.as_bytes() {
        &[first, .., last] if first > b' ' && last > b' ' => text,
        _ => text.trim_matches(|character: char| character <= ' '),
    }
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

#[inline(always)]
pub(super) fn narrow(kind: &Type, number: i64) -> Result<Value<'static>, ScalarError> {
    let narrowed = match kind {
        Type::TinyInt => number.try_into().map(Value::TinyInt),
        Type::SmallInt => number.try_into().map(Value::SmallInt),
        Type::Int => number.try_into().map(Value::Int),
        _ => Ok(Value::BigInt(number)),
    };
    narrowed.map_err(|_| ScalarError::OutOfRange)
}

/// Hive takes neither blanks nor an exponent.
fn integer(text: &str) -> Result<i64, ScalarError> {
    match text.parse::<i64>() {
        Ok(number) => Ok(number),
        Err(_) if text.contains(['e', 'E']) => Err(ScalarError::Malformed),
        Err(_) => exact(text, 0)?
            .try_into()
            .map_err(|_| ScalarError::OutOfRange),
    }
}

/// `text` × 10 to the power of `scale`, which must be a whole number.
pub(super) fn exact(text: &str, scale: u8) -> Result<i128, ScalarError> {
    let number: Scaled = scaled(text, scale)?;
    number
        .is_exact
        .then_some(number.truncated)
        .ok_or(ScalarError::Fraction)
}

/// Java's spelling: `NaN` and `Infinity` just so, and a number may end in `f` or `d`.
fn float<F: FromStr + Into<f64> + Copy>(text: &str) -> Result<F, ScalarError> {
    let text: &str = trim(text);
    let number: &str = match text.strip_prefix(['+', '-']).unwrap_or(text) {
        "NaN" => "NaN",
        "Infinity" => text,
        digits if digits.starts_with(|first: char| first.is_ascii_digit() || first == '.') => {
            text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text)
        }
        _ => return Err(ScalarError::Malformed),
    };
    let parsed: F = number.parse().map_err(|_| ScalarError::Malformed)?;
    if parsed.into().is_infinite() && !number.ends_with("Infinity") {
        return Err(ScalarError::OutOfRange);
    }
    Ok(parsed)
}

/// Rounds half away from zero. A decimal with no scale is an integer, and takes no fraction.
fn decimal(text: &str, precision: u8, scale: u8) -> Result<Decimal, ScalarError> {
    let scaled: Scaled = scaled(trim(text), scale)?;
    if scale == 0 && !scaled.is_exact {
        return Err(ScalarError::Fraction);
    }
    let number = Decimal {
        unscaled: scaled.truncated.saturating_add(scaled.rounding),
        scale,
    };
    number
        .fits(precision)
        .then_some(number)
        .ok_or(ScalarError::OutOfRange)
}

/// What `split_once` does for ASCII marks, but faster on text as short as a number.
#[inline]
fn split_at_mark<'a>(text: &'a str, marks: &[u8]) -> Option<(&'a str, &'a str)> {
    let at: usize = text.bytes().position(|byte| marks.contains(&byte))?;
    Some((&text[..at], &text[at + 1..]))
}

struct Scaled {
    truncated: i128,
    /// What rounding would add.
    rounding: i128,
    /// Whether only zeros were cut off.
    is_exact: bool,
}

/// `text` × 10 to the power of `scale`.
#[inline]
fn scaled(text: &str, scale: u8) -> Result<Scaled, ScalarError> {
    match ShortNumber::parse(text).and_then(|number| number.scaled(scale)) {
        Some(truncated) => Ok(Scaled {
            truncated,
            rounding: 0,
            is_exact: true,
        }),
        None => scaled_by_digits(text, scale),
    }
}

fn scaled_by_digits(text: &str, scale: u8) -> Result<Scaled, ScalarError> {
    let sign: i128 = if text.starts_with('-') { -1 } else { 1 };
    let text: &str = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (digits, exponent) = split_at_mark(text, b"eE").unwrap_or((text, "0"));
    let (whole, fraction) = split_at_mark(digits, b".").unwrap_or((digits, ""));
    let exponent: Option<i8> = exponent
        .parse()
        .ok()
        .filter(|exponent| (-99..=99).contains(exponent));
    let exponent: i8 = exponent.ok_or(ScalarError::Malformed)?;
    if whole.len() + fraction.len() == 0 || !all_digits(whole) || !all_digits(fraction) {
        return Err(ScalarError::Malformed);
    }
    let kept: i64 = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut digits = whole
        .bytes()
        .chain(fraction.bytes())
        .map(|digit| i128::from(digit - b'0'));
    let mut number: i128 = 0;
    for _ in 0..kept {
        let digit: i128 = match digits.next() {
            None if number == 0 => break,
            digit => digit.unwrap_or(0),
        };
        let longer: Option<i128> = number
            .checked_mul(10)
            .and_then(|tens| tens.checked_add(digit));
        number = longer.ok_or(ScalarError::OutOfRange)?;
    }
    let rounds_up: bool = kept >= 0 && digits.clone().next().is_some_and(|digit| digit >= 5);
    Ok(Scaled {
        truncated: sign * number,
        rounding: sign * i128::from(rounds_up),
        is_exact: digits.all(|digit| digit == 0),
    })
}

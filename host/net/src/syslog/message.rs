//! The beginning of a syslog message, in either RFC's form.
//!
//! ```text
//! <34>Oct 11 22:14:15 host rest                     RFC 3164
//! <34>1 2003-10-11T22:14:15.003Z host rest          RFC 5424
//! ```

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

/// Longer than any priority, version, time and host name together.
const LONGEST_BEGINNING: usize = 384;
const HIGHEST_PRIORITY: u8 = 191;
const ABSENT: &str = "-";

#[derive(Debug, PartialEq, Eq)]
pub struct Message<'a> {
    /// Eight times the facility, plus the severity.
    pub priority: u8,
    /// `None` if what follows the priority has neither form.
    pub fields: Option<Fields<'a>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Fields<'a> {
    pub version: Option<&'a str>,
    /// As it was written, and in milliseconds since the epoch.
    pub time: Option<(&'a str, i64)>,
    pub host: Option<&'a str>,
    /// All after the host, tag and structured data included.
    pub rest: &'a [u8],
}

/// `None` without a valid priority. `zone` and `now` supply what the time leaves out.
pub fn parse<'a>(bytes: &'a [u8], zone: &TimeZone, now: Timestamp) -> Option<Message<'a>> {
    let beginning = &bytes[..bytes.len().min(LONGEST_BEGINNING)];
    let text = beginning.utf8_chunks().next()?.valid();
    let (digits, after) = text.strip_prefix('<')?.split_once('>')?;
    if digits.len() > 3 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    Some(Message {
        priority: digits.parse().ok().filter(|&n| n <= HIGHEST_PRIORITY)?,
        fields: fields(after, &bytes[text.len() - after.len()..], zone, now),
    })
}

/// `text` is the beginning of `bytes`.
fn fields<'a>(
    text: &'a str,
    bytes: &'a [u8],
    zone: &TimeZone,
    now: Timestamp,
) -> Option<Fields<'a>> {
    let (version, after) = match text.as_bytes() {
        [b'0'..=b'9', b' ', ..] => (Some(&text[..1]), &text[2..]),
        _ => (None, text.strip_prefix(' ').unwrap_or(text)),
    };
    let (time, after) = if after.starts_with(|first: char| first.is_ascii_alphabetic()) {
        let (written, after) = after.split_at_checked(after.find(':')? + ":14:15".len())?;
        let time = yearless_time(written, zone, now)?;
        (Some((written, time)), after.strip_prefix(' ')?)
    } else {
        match after.split_once(' ')? {
            (ABSENT, after) => (None, after),
            (written, after) => (Some((written, iso_time(written, zone)?)), after),
        }
    };
    let (host, after) = after.split_once(' ')?;
    let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"_.@-".contains(&byte);
    if host.is_empty() || !host.bytes().all(is_name) && host.parse::<std::net::IpAddr>().is_err() {
        return None;
    }
    Some(Fields {
        version,
        time: time.map(|(written, time)| (written, time.as_millisecond())),
        host: Some(host).filter(|&host| host != ABSENT),
        rest: &bytes[text.len() - after.len()..],
    })
}

fn iso_time(written: &str, zone: &TimeZone) -> Option<Timestamp> {
    let local = || zone.to_timestamp(written.parse().ok()?).ok();
    (written.contains('T')).then(|| written.parse().ok().or_else(local))?
}

/// The latest such time that is no more than a month ahead.
fn yearless_time(written: &str, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
    let mut parsed = jiff::fmt::strtime::parse("%b %e %H:%M:%S", written).ok()?;
    let latest: DateTime = zone.to_datetime(now).checked_add(1.month()).ok()?;
    let time = [latest.year(), latest.year() - 1]
        .into_iter()
        .find_map(|year| {
            parsed.set_year(Some(year)).ok()?;
            parsed.to_datetime().ok().filter(|time| *time <= latest)
        })?;
    zone.to_timestamp(time).ok()
}

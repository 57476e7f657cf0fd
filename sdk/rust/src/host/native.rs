//! Stand-ins for the WIT's imports, so that plugins run natively.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

pub use super::Machine;

/// The WIT's `json.select`.
pub type SelectJson = Box<dyn FnMut(&[String]) -> Result<Vec<u32>, String>>;

thread_local! {
    pub static SELECT_JSON: RefCell<Option<SelectJson>> = const { RefCell::new(None) };
    pub static COUNTERS: RefCell<BTreeMap<String, u64>> = const { RefCell::new(BTreeMap::new()) };
    pub static FILES: RefCell<BTreeMap<String, Vec<u8>>> = const { RefCell::new(BTreeMap::new()) };
}

#[derive(Debug)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, Debug)]
pub struct ZoneSpan {
    pub offset: i32,
    pub start: i64,
    pub end: i64,
}

pub fn log(level: Level, message: &str) {
    eprintln!("{level:?}: {message}");
}

pub fn count(name: &str, amount: u64) {
    COUNTERS.with_borrow_mut(|counters| *counters.entry(name.to_owned()).or_default() += amount);
}

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn random(length: u32) -> Vec<u8> {
    let keys = RandomState::new();
    let words = (0..length.div_ceil(8)).flat_map(|word| keys.hash_one(word).to_le_bytes());
    words.take(length as usize).collect()
}

pub fn read(name: &str) -> Result<Vec<u8>, String> {
    let file = FILES.with_borrow(|files| files.get(name).cloned());
    file.ok_or_else(|| format!("no file `{name}` is granted; call `testing::grant` first"))
}

pub fn select_json(paths: &[String]) -> Result<Vec<u32>, String> {
    SELECT_JSON.with_borrow_mut(|select| select.as_mut().map_or(Ok(Vec::new()), |it| it(paths)))
}

pub fn this_machine() -> Machine {
    Machine {
        name: "localhost".to_owned(),
        canonical_name: "localhost".to_owned(),
        address: "127.0.0.1".to_owned(),
    }
}

pub fn zone_at(zone: &str, instant: i64) -> Result<ZoneSpan, String> {
    span(zone, instant).map_err(|why| why.to_string())
}

fn span(zone: &str, instant: i64) -> Result<ZoneSpan, jiff::Error> {
    let zone = match crate::time::fixed_offset(zone) {
        Some(seconds) => TimeZone::fixed(Offset::from_seconds(seconds)?),
        None if zone.is_empty() => TimeZone::system(),
        None => TimeZone::get(zone)?,
    };
    let at = Timestamp::from_second(instant.div_euclid(1000))?;
    // `preceding` is strict, and a transition at `at` itself starts this span.
    let start = zone.preceding(Timestamp::from_second(at.as_second() + 1)?);
    let mut start = start.map(|change| change.timestamp().as_millisecond());
    let end = zone.following(at);
    let mut end = end.map(|change| change.timestamp().as_millisecond());
    Ok(ZoneSpan {
        offset: zone.to_offset(at).seconds(),
        start: start.next().unwrap_or(i64::MIN),
        end: end.next().unwrap_or(i64::MAX),
    })
}

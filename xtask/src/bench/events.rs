//! Synthetic events, each made from its number alone, with what should become of it.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use fastrand::Rng;

use super::digest::Digest;

const ENVELOPE_BYTES: usize = 256;
const RECORD_BYTES: usize = 40_000;
/// 2024-01-03T00:00:00Z.
const MIDNIGHT_MS: u64 = 1_704_240_000_000;
const DAY_MS: u64 = 86_400_000;

const PAGES: [&str; 5] = ["home", "search", "product", "cart", "checkout"];
const BROWSERS: [&str; 4] = ["Chrome", "Safari", "Edge", "Firefox"];
const CITIES: [&str; 5] = ["Paris", "上海", "São Paulo", "Lagos", "Osaka"];
const GOODS: [&str; 4] = ["Kindle", "Running Shoes", "Desk Lamp", "Green Tea"];

pub const VISIT_COLUMNS: &str = "id bigint, ts timestamp, user string, action string, \
    device string, country string, browser string, qty int, price double, url string, \
    paid boolean";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// JSON of exactly 256 bytes for `envelope-router`, bound for 12 directories.
    Envelopes,
    /// `{key=value, …}` for `log-timestamp`, a millisecond apart.
    Clicks,
    /// JSON access logs for `table-router`. One in twenty is a health check.
    Requests,
    /// JSON of 40 KB for `tab-joiner`.
    Records,
    /// JSON of about 236 bytes, with a key for each of [`VISIT_COLUMNS`].
    Visits,
    /// Debezium's messages for `cdc`, each of which inserts a visit.
    Changes,
}

pub struct Event {
    pub body: String,
    /// The directory and line that its pipeline makes of it, if that lands it in a file.
    pub landed: Option<(String, String)>,
}

impl Kind {
    /// How many of them Flume moves in one transaction.
    pub fn flume_batch(self) -> u64 {
        if self == Self::Records { 500 } else { 10_000 }
    }

    pub fn event(self, number: u64) -> Event {
        let random = &mut Rng::with_seed(number);
        match self {
            Self::Envelopes => envelope(number, random),
            Self::Clicks => click(number, random),
            Self::Requests => request(number, random),
            Self::Records => record(number, random),
            Self::Visits => visit(number, random),
            Self::Changes => change(number, random),
        }
    }
}

fn pick<const N: usize>(random: &mut Rng, choices: [&'static str; N]) -> &'static str {
    choices[random.u32(..) as usize % N]
}

/// The hour, minute and second of a time within the day.
fn clock(ms: u64) -> (u64, u64, u64) {
    (ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60)
}

fn envelope(number: u64, random: &mut Rng) -> Event {
    let name = pick(random, ["View", "Click", "Order"]);
    let project = pick(random, ["Shop", "News"]);
    let day = pick(random, ["2024-01-03", "2024-01-04"]);
    let (page, city, user) = (pick(random, PAGES), pick(random, CITIES), random.u32(..));
    let (price, at) = (random.u16(..), MIDNIGHT_MS + number % DAY_MS);
    let mut data = format!(
        r#"{{"id":{number},"user":"u{user:08x}","at":{at},"page":"{page}","city":"{city}","price":{price}.99,"new":true,"tags":["a","b"],"trace":""#
    );
    let after = format!(r#","name":"{name}","pkDay":"{day}","project":"{project}"}}"#);
    let length = ENVELOPE_BYTES - r#"{"data":"}"#.len() - after.len();
    while data.len() < length {
        _ = write!(data, "{:032x}", random.u128(..));
    }
    data.truncate(length);
    data += "\"}";
    let table = format!("{project}_{name}").to_lowercase();
    Event {
        body: format!(r#"{{"data":{data}{after}"#),
        landed: Some((format!("{table}/{day}"), data)),
    }
}

fn click(number: u64, random: &mut Rng) -> Event {
    let (hour, minute, second) = clock(number % DAY_MS);
    let (page, city) = (pick(random, PAGES), pick(random, CITIES));
    let (browser, product) = (pick(random, BROWSERS), pick(random, GOODS));
    let (user, duration) = (random.u128(..), random.u8(..));
    let body = format!(
        "{{duration={duration}, referrer=Google, user_id={user:032x}, browser={browser}, \
         date=2024年01月03日 {hour:02}时{minute:02}分{second:02}秒, product_id={product} (Goods), \
         action=view, device_type=Google Pixel, language=zh-CN, location={city}, page={page}}}"
    );
    let directory = format!("20240103/{hour:02}{:02}00", minute / 2 * 2);
    Event {
        landed: Some((directory, body.clone())),
        body,
    }
}

fn request(number: u64, random: &mut Rng) -> Event {
    let ms = number * 20 % DAY_MS;
    let ((hour, minute, second), milli) = (clock(ms), ms % 1000);
    let is_check = number % 20 == 19;
    let agent = match is_check {
        true => "kube-probe/1.27".to_owned(),
        false => format!("Mozilla/5.0 (X11; Linux) {}/120.0", pick(random, BROWSERS)),
    };
    let (page, item, host) = (pick(random, PAGES), random.u16(..), random.u8(..));
    let (sent, took, trace) = (random.u16(..), random.u8(..), random.u64(..));
    let members = format!(
        r#"{{"@timestamp":"2024-01-03T{hour:02}:{minute:02}:{second:02}.{milli:03}Z","remote_addr":"192.0.2.{host}","method":"GET","uri":"/{page}?item={item}","status":200,"bytes_sent":{sent},"request_time":0.{took:03},"http_user_agent":"{agent}","request_id":"{trace:016x}""#
    );
    let stamped = format!(r#"{members},"timestamp":{}}}"#, MIDNIGHT_MS + ms);
    Event {
        body: members + "}",
        landed: (!is_check).then(|| (format!("web/20240103/{hour:02}"), stamped)),
    }
}

fn record(number: u64, random: &mut Rng) -> Event {
    let mut body = format!(r#"{{"id":{number},"items":["#);
    while body.len() < RECORD_BYTES {
        let (product, city) = (pick(random, GOODS), pick(random, CITIES));
        let (code, price) = (random.u64(..), random.u16(..));
        _ = write!(
            body,
            r#"{{"sku":"{code:016x}","title":"{product}","from":"{city}","price":{price}.50,"gift":false,"note":"packed with care and sent by the next post"}},"#
        );
    }
    body.pop();
    Event {
        body: body + "]}",
        landed: None,
    }
}

/// One of 20,000 users on one of 25,000 pages, about 20 ms after the last.
fn visit(number: u64, random: &mut Rng) -> Event {
    // The first numbers from seeds in a row are so alike that they would compress.
    let scrambled = |random: &mut Rng| Rng::with_seed(random.u64(..));
    let random = &mut scrambled(random);
    let ms = (number * 20 + random.u64(..20)) % DAY_MS;
    let ((hour, minute, second), milli) = (clock(ms), ms % 1000);
    let user = scrambled(&mut Rng::with_seed(random.u64(..20_000))).u128(..);
    let mut user = format!("{user:032x}");
    for at in [8, 13, 18, 23] {
        user.insert(at, '-');
    }
    let action = pick(random, ["view", "click", "add", "buy", "search"]);
    let device = pick(random, ["phone", "desktop", "tablet"]);
    let country = pick(random, ["CN", "US", "DE", "BR", "IN", "JP", "NG", "FR"]);
    let (browser, quantity) = (pick(random, BROWSERS), random.u8(1..10));
    let (euros, cents, paid) = (random.u16(1..500), random.u8(..100), random.bool());
    let (page, item) = (pick(random, PAGES), random.u16(..5000));
    let body = format!(
        r#"{{"id":{number},"ts":"2024-01-03T{hour:02}:{minute:02}:{second:02}.{milli:03}","user":"{user}","action":"{action}","device":"{device}","country":"{country}","browser":"{browser}","qty":{quantity},"price":{euros}.{cents:02},"url":"https://shop.example/{page}/{item:05}","paid":{paid}}}"#
    );
    Event { body, landed: None }
}

fn change(number: u64, random: &mut Rng) -> Event {
    let (row, at) = (visit(number, random).body, MIDNIGHT_MS + number % DAY_MS);
    let body = format!(
        r#"{{"before":null,"after":{row},"source":{{"connector":"mysql","ts_ms":{at},"db":"shop","table":"visits"}},"op":"c","ts_ms":{at}}}"#
    );
    Event { body, landed: None }
}

/// A file of events, one per line.
pub struct Input {
    pub kind: Kind,
    pub events: u64,
    pub bytes: u64,
    pub path: PathBuf,
    pub expected: Digest,
}

impl Input {
    pub fn generate(kind: Kind, events: u64, path: PathBuf) -> Result<Self> {
        let mut file = BufWriter::with_capacity(1 << 18, File::create(&path)?);
        let mut expected = Digest::default();
        for Event { body, landed } in (0..events).map(|number| kind.event(number)) {
            writeln!(file, "{body}")?;
            if let Some((directory, line)) = landed {
                expected.add(directory, line.as_bytes());
            }
        }
        file.into_inner()?.sync_all()?;
        Ok(Self {
            kind,
            events,
            bytes: path.metadata()?.len(),
            path,
            expected,
        })
    }

    /// Adds the events to a log, and leaves the disk nothing to do for them during a measurement.
    pub fn append_to(&self, log: &Path) -> Result<()> {
        let mut log = File::options().create(true).append(true).open(log)?;
        let mut events = io::BufReader::with_capacity(1 << 20, File::open(&self.path)?);
        io::copy(&mut events, &mut log)?;
        Ok(log.sync_all()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_envelope_is_json_of_256_bytes() {
        for number in (0..1000).chain([999_999_999]) {
            let body = Kind::Envelopes.event(number).body;
            assert_eq!(body.len(), ENVELOPE_BYTES, "{body}");
            serde_json::from_str::<serde_json::Value>(&body).unwrap();
        }
    }
}

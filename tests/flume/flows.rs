//! Flume files made of independent flows, so that one JVM can run many cases.

use std::collections::BTreeMap;
use std::fs;

use flumewasm_harness::flume::{Record, read_back};
use flumewasm_harness::{Process, Scratch};

/// The agent `a`. Each flow has a source, a channel and a sink, all of the flow's name.
#[derive(Default)]
pub struct Flows {
    names: Vec<String>,
    properties: String,
}

impl Flows {
    /// Adds a spooled directory `in/NAME` that lands in `out/NAME` through memory. The given
    /// properties have no prefixes; they add to those, or replace them if they begin with `type`.
    pub fn add(&mut self, name: &str, source: &str, channel: &str, sink: &str) {
        let source = match source.starts_with("type") {
            true => source.to_owned(),
            false => format!("type = spooldir\nspoolDir = {{root}}/in/{name}\n{source}"),
        };
        let channel = match channel {
            "" => "type = memory\ncapacity = 10000\nkeep-alive = 1",
            given => given,
        };
        let sink = match sink.starts_with("type") {
            true => sink.to_owned(),
            false => format!(
                "type = hdfs
                 hdfs.path = file://{{root}}/out/{name}
                 hdfs.inUsePrefix = .
                 hdfs.rollSize = 0
                 hdfs.rollCount = 0
                 hdfs.idleTimeout = 2
                 hdfs.callTimeout = 200000
                 hdfs.useRawLocalFileSystem = true
                 {sink}"
            ),
        };
        let components = [
            ("sources", format!("{source}\nchannels = {name}")),
            ("channels", channel.to_owned()),
            ("sinks", format!("{sink}\nchannel = {name}")),
        ];
        for (kind, lines) in components {
            for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
                self.properties += &format!("a.{kind}.{name}.{line}\n");
            }
        }
        self.names.push(name.to_owned());
    }

    /// Writes `agent.conf`, with the directory in place of `{root}`.
    pub fn write(&self, scratch: &Scratch) {
        self.write_listing(scratch, &["sources", "channels", "sinks"]);
    }

    /// The same, with only these kinds of component switched on.
    pub fn write_listing(&self, scratch: &Scratch, kinds: &[&str]) {
        let mut text = self.properties.clone();
        for kind in kinds {
            text += &format!("a.{kind} = {}\n", self.names.join(" "));
        }
        let root = scratch.dir().to_str().unwrap();
        scratch.write("agent.conf", text.replace("{root}", root));
        for name in &self.names {
            fs::create_dir_all(scratch.path("out").join(name)).unwrap();
        }
    }

    /// Waits until every flow's files are closed and `total` records can be read from them.
    pub fn landed(&self, scratch: &Scratch, agent: &mut Process, total: usize) -> ByFlow {
        let is_closed = |name: &String| {
            let files = scratch.files(format!("out/{name}"));
            let is_open = |file: &std::path::PathBuf| file.extension() == Some("tmp".as_ref());
            !files.is_empty() && !files.iter().any(is_open)
        };
        let mut records = Vec::new();
        agent.wait_until(&format!("{total} records have landed"), || {
            if self.names.iter().all(is_closed) {
                records = read_back(scratch, "out");
            }
            records.len() >= total
        });
        by_flow(records)
    }
}

pub type ByFlow = BTreeMap<String, Vec<Record>>;

/// Each flow's records, less the number in the names of their files.
pub fn by_flow(records: Vec<Record>) -> ByFlow {
    let mut flows = ByFlow::new();
    for mut record in records {
        let name = without_clock(record.file.file_name().unwrap().to_str().unwrap());
        record.file.set_file_name(without_writer(&name));
        let flow = record.file.iter().next().unwrap().to_str().unwrap();
        flows.entry(flow.to_owned()).or_default().push(record);
    }
    flows
}

/// Replaces the time in milliseconds, which must be there and be of this hour.
pub fn without_clock(text: &str) -> String {
    let now = jiff::Timestamp::now().as_millisecond();
    let is_recent = |digits: &&str| {
        digits
            .parse()
            .is_ok_and(|ms: i64| now.abs_diff(ms) < 3_600_000)
    };
    let time = text.split(|c: char| !c.is_ascii_digit()).find(is_recent);
    text.replace(time.unwrap_or_else(|| panic!("no time in {text}")), "<now>")
}

/// Drops the eight digits by which our `hdfs` sinks tell their files from each other's.
fn without_writer(name: &str) -> String {
    match name.split_once("<now>-") {
        Some((start, rest))
            if rest
                .get(..8)
                .is_some_and(|tag| u32::from_str_radix(tag, 16).is_ok()) =>
        {
            format!("{start}<now>{}", &rest[8..])
        }
        _ => name.to_owned(),
    }
}

/// Requires the same records in the same order, and shows each flow's first differences.
#[track_caller]
pub fn assert_alike(flumes: &ByFlow, ours: &ByFlow) {
    assert!(flumes.keys().eq(ours.keys()), "ours: {:?}", ours.keys());
    let mut differences = String::new();
    for ((flow, flumes), ours) in flumes.iter().zip(ours.values()) {
        let pairs = (0..flumes.len().max(ours.len())).map(|at| (flumes.get(at), ours.get(at)));
        for (flumes, ours) in pairs.filter(|(flumes, ours)| flumes != ours).take(3) {
            differences += &format!("{flow}:\n  Flume: {flumes:?}\n  ours:  {ours:?}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

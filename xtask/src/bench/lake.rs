//! Kafka into Iceberg on S3, against Iceberg's sink for Kafka Connect and against Flink.
//!
//! Every side reads the same topic into a table of its own, exactly once. The tables have the same
//! columns and properties, and all sides commit at the same interval.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::mem;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use flumewasm_harness::iceberg::{Catalog, Iceberg, Login, Warehouse, schema};
use flumewasm_harness::kafka::{Kafka, Record};
use flumewasm_harness::s3::S3;
use flumewasm_harness::{Scratch, pyarrow, root};
use serde_json::json;

use super::agent::{Agent, Pipeline};
use super::bench_context::BenchContext;
use super::events::{Input, Kind, VISIT_COLUMNS};
use super::jvm::Jvm;
use super::lake_peers::Job;
use super::report::{Row, Sample, Target, Unit};
use super::usage::{Cost, MIB, output};

const TOPIC: &str = "visits";
const PARTITIONS: u32 = 4;
/// Long enough for a warm peer to take a round in one commit or two.
const INTERVAL: Duration = Duration::from_secs(10);
/// Between looks at a peer.
const PAUSE: Duration = Duration::from_millis(200);
/// A peer that takes no more processor time than this in a pause is idle.
const IDLE: Duration = Duration::from_millis(20);

/// The servers, which all sides share.
struct Lake {
    kafka: Kafka,
    catalog: Catalog,
    /// How Iceberg's libraries reach the catalog and the object store.
    properties: BTreeMap<String, String>,
}

/// A writer of one table.
struct Side {
    name: &'static str,
    table: &'static str,
    writer: Writer,
}

enum Writer {
    Ours(Agent),
    Peer(Jvm),
}

/// What a side achieved in the measured rounds.
struct Figures {
    name: &'static str,
    rate: Sample,
    peak: Sample,
    /// The size of one round's data files.
    megabytes: Sample,
}

impl Lake {
    fn start() -> Result<Self> {
        let (iceberg, kafka) = (Iceberg::start(Some(S3::shared())), Kafka::start());
        kafka.create_topic(TOPIC, PARTITIONS);
        let catalog = iceberg.rest(Warehouse::S3, Login::None);
        let properties = iceberg.with_storage(json!({
            "uri": format!("http://127.0.0.1:{}", catalog.port),
            "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        }));
        Ok(Self {
            kafka,
            catalog,
            properties: serde_json::from_value(properties)?,
        })
    }

    /// Creates `table`, and then starts its writer.
    fn side(
        &self,
        name: &'static str,
        table: &'static str,
        start: impl FnOnce(&str) -> Writer,
    ) -> Side {
        let columns = VISIT_COLUMNS.replace("bigint", "long");
        let columns = Vec::from_iter(columns.split(", ").filter_map(|it| it.split_once(' ')));
        let zstd = [("write.parquet.compression-codec", "zstd")];
        self.catalog.create(table, schema(&columns), &[], &zstd);
        Side {
            name,
            table,
            writer: start(table),
        }
    }

    fn agent(&self, bench_context: &BenchContext, channel: &str, table: &str) -> Writer {
        let source = format!(
            r#"type = "kafka"
            brokers = ["{}"]
            topics = ["{TOPIC}"]
            group = "{channel}""#,
            self.kafka.address
        );
        let sink = format!(
            r#"type = "iceberg"
            table = "{table}"
            rows.from = "json"
            commit.interval = "{}s"
            {}"#,
            INTERVAL.as_secs(),
            self.catalog.settings()
        );
        let pipeline = Pipeline {
            source: &source,
            interceptors: "",
            channel,
            sink: &sink,
        };
        Writer::Ours(Agent::new(bench_context, pipeline))
    }

    fn produce(&self, input: &Input) -> Result<()> {
        let lines = BufReader::new(File::open(&input.path)?).lines();
        let records = (lines.map_while(Result::ok)).zip((0..PARTITIONS as i32).cycle());
        (self.kafka).produce(TOPIC, records.map(|(line, it)| Record::new(line).on(it)));
        Ok(())
    }

    /// How many rows a reader of `table` would find now.
    fn rows(&self, table: &str) -> u64 {
        let metadata = self.catalog.metadata(table);
        let snapshots = metadata["snapshots"].as_array().into_iter().flatten();
        let totals = snapshots.filter_map(|it| it["summary"]["total-records"].as_str());
        totals.filter_map(|it| it.parse().ok()).max().unwrap_or(0)
    }

    /// Lets a side land the `events` that wait for it.
    fn land(&self, side: &mut Side, events: u64) -> Result<Cost> {
        // Writing back the topic or the last side's files would compete with this one.
        rustix::fs::sync();
        match &mut side.writer {
            Writer::Ours(agent) => Ok(agent.run_once(events)?.0),
            Writer::Peer(jvm) => self.await_rows(jvm, side.table, events),
        }
    }

    /// Runs a peer until `table` has `more` rows and the peer is idle. It is charged neither for
    /// compiling nor for waiting for its next commit, as a long run on a busy topic has little of
    /// either.
    fn await_rows(&self, jvm: &mut Jvm, table: &str, more: u64) -> Result<Cost> {
        let wanted = self.rows(table) + more;
        let (mut last, mut cpu) = (jvm.cpu_without_compilers()?, Duration::ZERO);
        let cost = jvm.run_until(PAUSE, |jvm| {
            let now = jvm.cpu_without_compilers()?;
            let spent = now.saturating_sub(mem::replace(&mut last, now));
            if spent > IDLE {
                cpu += spent;
            }
            Ok(spent <= IDLE && self.rows(table) >= wanted)
        })?;
        Ok(Cost { cpu, ..cost })
    }

    /// The megabytes of one copy of the input, if pyiceberg reads exactly `copies` from `table`.
    fn check(&self, table: &str, input: &Input, copies: u32) -> Result<f64> {
        let python = pyarrow::python("bench-peers", "xtask/src/bench/requirements.txt");
        let mut command = Command::new(python);
        command
            .arg("-B")
            .arg(root().join("xtask/src/bench/lake.py"));
        command.args([&serde_json::to_string(&self.properties)?, table]);
        command.arg(&input.path).arg(copies.to_string());
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        let bytes: f64 = output(command.env("NO_PROXY", "*"))?.parse()?;
        Ok(bytes / 1e6 / f64::from(copies))
    }
}

pub fn against_connect_and_flink(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let input = &*bench_context.input(Kind::Visits, 1_000_000)?;
    let (lake, home) = (Lake::start()?, Scratch::new());
    let job = Job {
        kafka: &lake.kafka,
        topic: TOPIC,
        catalog: &lake.properties,
        interval: INTERVAL,
        parallelism: (std::thread::available_parallelism()?.get()).min(PARTITIONS as usize),
    };
    let mut sides = [
        lake.side("direct channel", "bench.by_direct", |table| {
            lake.agent(bench_context, "direct", table)
        }),
        lake.side("file channel", "bench.by_file", |table| {
            lake.agent(bench_context, "file", table)
        }),
        lake.side("Kafka Connect", "bench.by_connect", |table| {
            Writer::Peer(job.start_connect(&home, table))
        }),
        lake.side("Flink", "bench.by_flink", |table| {
            Writer::Peer(job.start_flink(&home, table))
        }),
    ];
    let rounds: Vec<Vec<Cost>> = bench_context.repeat(|| {
        lake.produce(input)?;
        let land = |side: &mut Side| lake.land(side, input.events).context(side.name);
        sides.iter_mut().map(land).collect()
    })?;

    let figures = |place: usize| -> Result<Figures> {
        let Side { name, table, .. } = sides[place];
        let megabytes = lake.check(table, input, bench_context.rounds + 1);
        let megabytes = megabytes.with_context(|| format!("{table} is wrong"))?;
        let costs = || rounds.iter().map(|round| round[place]);
        Ok(Figures {
            name,
            rate: Sample::of(costs().map(|it| input.events as f64 / it.cpu.as_secs_f64())),
            peak: Sample::of(costs().map(|it| it.peak_bytes as f64 / MIB)),
            megabytes: Sample::of([megabytes]),
        })
    };
    let [direct, file, connect, flink] = [0, 1, 2, 3].map(figures);
    Ok(rows(&direct?, &file?, [connect?, flink?]))
}

/// The targets are for the direct channel, which like the peers keeps no events of its own, and
/// against the faster peer.
fn rows(direct: &Figures, file: &Figures, mut peers: [Figures; 2]) -> Vec<Row> {
    peers.sort_by(|a, b| b.rate.median.total_cmp(&a.rate.median));
    let [faster, slower] = &peers;
    let row = |ours: &Figures, peer: &Figures, unit, figure: fn(&Figures) -> Sample| {
        let what = format!("Kafka → {} → Iceberg on S3", ours.name);
        Row::new(what, unit, figure(ours)).against(peer.name, figure(peer))
    };
    let rate = |ours, peer| row(ours, peer, Unit::EventsPerCpuSecond, |it| it.rate);
    let peak = |ours, peer| row(ours, peer, Unit::PeakMebibytes, |it| it.peak);
    vec![
        (rate(direct, faster).aiming(Target::AtLeastTimes(5.0))).charted(),
        rate(direct, slower).charted(),
        (peak(direct, faster).aiming(Target::AtMostTimes(0.1))).charted(),
        peak(direct, slower).charted(),
        row(direct, faster, Unit::Megabytes, |it| it.megabytes),
        rate(file, faster),
        peak(file, faster),
    ]
}

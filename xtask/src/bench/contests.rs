//! The same pipeline in flumewasm and in Flume, taking turns over the same input.

use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, ensure};
use flumewasm_harness::Scratch;
use flumewasm_harness::hdfs::{Cluster, Shape};
use flumewasm_harness::hive::{Hive, Options, Release};
use flumewasm_harness::kafka::{Kafka, Record};

use super::agent::{Agent, ENVELOPE_DIRECTORIES, Pipeline, TAIL};
use super::bench_context::BenchContext;
use super::digest::Digest;
use super::events::{Input, Kind};
use super::flume::{self, FlumeAgent, Setup};
use super::report::{Row, Target, Unit, sides};
use super::usage::{Cost, MIB};

const TOPIC: &str = "events";
const PARTITIONS: u32 = 4;

/// What the envelopes pipeline may hold at most, however long its input.
pub const PEAK_MEBIBYTES: f64 = 24.0;

/// Per round, our cost and Flume's.
struct Rounds<'a> {
    title: &'static str,
    input: &'a Input,
    costs: Vec<(Cost, Cost)>,
}

impl Rounds<'_> {
    /// A row for each unit, with the targets given for it. The units with targets are charted.
    fn rows(&self, targets: &[(Unit, Target)]) -> Vec<Row> {
        let (events, megabytes) = (self.input.events as f64, self.input.bytes as f64 / 1e6);
        let figures: [(Unit, &dyn Fn(Cost) -> f64); 5] = [
            (Unit::EventsPerSecond, &|c| events / c.wall.as_secs_f64()),
            (Unit::MegabytesPerSecond, &|c| {
                megabytes / c.wall.as_secs_f64()
            }),
            (Unit::CpuSeconds, &|c| c.cpu.as_secs_f64()),
            (Unit::EventsPerCpuSecond, &|c| events / c.cpu.as_secs_f64()),
            (Unit::PeakMebibytes, &|c| c.peak_bytes as f64 / MIB),
        ];
        let row = |(unit, figure): (Unit, &dyn Fn(Cost) -> f64)| {
            let (ours, theirs) = sides(&self.costs, figure);
            let row = Row::new(self.title, unit, ours).against("Flume", theirs);
            let targets = targets.iter().filter(|(own, _)| *own == unit);
            targets.fold(row, |row, &(_, target)| row.aiming(target).charted())
        };
        figures.map(row).into()
    }
}

pub fn envelopes(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let input = &*bench_context.input(Kind::Envelopes, 1_000_000)?;
    let (agent, home) = (
        Agent::new(bench_context, Pipeline::ENVELOPES),
        Scratch::new(),
    );
    let path = format!("file://{}/out/{ENVELOPE_DIRECTORIES}", home.dir().display());
    let setup = Setup {
        source: flume::taildir_source(&agent.log()),
        interceptor: "type = EnvelopeRouter",
        channel: flume::FILE_CHANNEL,
        sink: flume::hdfs_sink(&path, ""),
        libraries: &[],
    };
    let rounds = Rounds {
        title: "file → envelope-router → file channel → text",
        costs: between_files(bench_context, input, &agent, &home, &setup)?,
        input,
    };
    Ok(rounds.rows(&[
        (Unit::EventsPerSecond, Target::AtLeastTimes(5.0)),
        (Unit::PeakMebibytes, Target::AtMost(PEAK_MEBIBYTES)),
        (Unit::PeakMebibytes, Target::AtMostTimes(0.2)),
    ]))
}

pub fn clicks(bench_context: &BenchContext) -> Result<Vec<Row>> {
    const DIRECTORIES: &str = "%Y%m%d/%H%M%S";
    let input = &*bench_context.input(Kind::Clicks, 500_000)?;
    let sink = format!(
        r#"type = "hdfs"
        path = "$OUT/{DIRECTORIES}"
        time = {{ round = "2m" }}"#
    );
    let pipeline = Pipeline {
        source: TAIL,
        interceptors: r#"{ plugin = "log-timestamp" }"#,
        channel: "memory",
        sink: &sink,
    };
    let (agent, home) = (Agent::new(bench_context, pipeline), Scratch::new());
    let path = format!("file://{}/out/{DIRECTORIES}", home.dir().display());
    let rounding = "hdfs.round = true
        hdfs.roundValue = 2
        hdfs.roundUnit = minute";
    let setup = Setup {
        source: flume::taildir_source(&agent.log()),
        interceptor: "type = LogTimestamp",
        channel: flume::MEMORY_CHANNEL,
        sink: flume::hdfs_sink(&path, rounding),
        libraries: &[],
    };
    let rounds = Rounds {
        title: "file → log-timestamp → memory channel → text",
        costs: between_files(bench_context, input, &agent, &home, &setup)?,
        input,
    };
    Ok(rounds.rows(&[(Unit::EventsPerSecond, Target::AtLeastTimes(3.0))]))
}

/// Both follow our agent's log, and land it in their own directory `out`.
fn between_files(
    bench_context: &BenchContext,
    input: &Input,
    agent: &Agent,
    home: &Scratch,
    setup: &Setup,
) -> Result<Vec<(Cost, Cost)>> {
    let mut flume_agent = FlumeAgent::start(home, setup, input);
    let costs =
        bench_context.repeat(|| Ok((agent.land(input, 1)?, flume_agent.deliver(input.events)?)))?;
    flume_agent.stop();
    let landed = Digest::of(home, "out")?;
    (landed.require(bench_context.rounds + 1, &input.expected))
        .context("Flume's output is wrong")?;
    Ok(costs)
}

pub fn kafka_to_hdfs(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let input = &*bench_context.input(Kind::Requests, 400_000)?;
    let (kafka, hdfs, home) = (broker(), Cluster::start(Shape::PLAIN), Scratch::new());
    let path = |owner: &str| format!("{}/{owner}/%{{table}}/%Y%m%d/%H", hdfs.url);
    let sink = format!(
        r#"type = "hdfs"
        path = "{}"
        compression = "gzip""#,
        path("flumewasm")
    );
    let pipeline = Pipeline {
        source: &kafka_source(&kafka),
        interceptors: r#"{ plugin = "table-router", settings = { table.events = "web" } }"#,
        channel: "file",
        sink: &sink,
    };
    let gzip = "hdfs.fileType = CompressedStream\nhdfs.codeC = QuickGzipCodec";
    let setup = Setup {
        source: flume::kafka_source(&kafka.address, TOPIC),
        interceptor: "type = TableRouter\ntable.events = web",
        channel: flume::FILE_CHANNEL,
        sink: flume::hdfs_sink(&path("flume"), gzip),
        libraries: &[],
    };
    let (agent, flume_agent) = (
        Agent::new(bench_context, pipeline),
        FlumeAgent::start(&home, &setup, input),
    );
    let rounds = Rounds {
        title: "Kafka → table-router → file channel → gzip on HDFS",
        costs: from_kafka(
            bench_context,
            &kafka,
            input,
            input.expected.lines(),
            &agent,
            flume_agent,
        )?,
        input,
    };
    for owner in ["flumewasm", "flume"] {
        hdfs.fetch(&format!("/{owner}"), &home.path(owner));
        let checked = Digest::of(&home, owner)?.require(bench_context.rounds + 1, &input.expected);
        checked.with_context(|| format!("the output of {owner} is wrong"))?;
    }
    Ok(rounds.rows(&[(Unit::EventsPerCpuSecond, Target::AtLeastTimes(3.0))]))
}

pub fn kafka_to_hive(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let input = &*bench_context.input(Kind::Records, 4000)?;
    let (kafka, hive) = (broker(), Hive::start(Release::Two, Options::default()));
    for table in ["flumewasm", "flume"] {
        hive.sql(&format!(
            "CREATE TABLE {table} (k_topic string, k_data string, k_partition int, k_offset int,
             k_key string, k_time bigint) PARTITIONED BY (pt_dt int)
             CLUSTERED BY (k_partition) INTO 5 BUCKETS STORED AS orc
             TBLPROPERTIES ('transactional' = 'true', 'orc.compress' = 'SNAPPY')"
        ));
        hive.sql(&format!("ALTER TABLE {table} ADD PARTITION (pt_dt = 1)"));
    }
    let (metastore, home) = (hive.address(), Scratch::new());
    let sink = format!(
        r#"type = "hive"
        metastore = {{ addresses = ["{metastore}"] }}
        table = "flumewasm"
        partition = ["1"]
        rows = {{ from = "delimited", delimiter = "\t" }}"#
    );
    let pipeline = Pipeline {
        source: &kafka_source(&kafka),
        interceptors: r#"{ plugin = "tab-joiner" }"#,
        channel: "file",
        sink: &sink,
    };
    let setup = Setup {
        source: flume::kafka_source(&kafka.address, TOPIC),
        interceptor: "type = TabJoiner",
        channel: flume::FILE_CHANNEL,
        sink: format!(
            r#"type = hive
            hive.metastore = {metastore}
            hive.database = default
            hive.table = flume
            hive.partition = 1
            autoCreatePartitions = false
            callTimeout = 900000
            serializer = DELIMITED
            serializer.delimiter = "\t"
            serializer.serdeSeparator = '\t'
            serializer.fieldnames = k_topic,k_data,k_partition,k_offset,k_key,k_time"#
        ),
        libraries: &["flume-hive", "hive2"],
    };
    let (agent, flume_agent) = (
        Agent::new(bench_context, pipeline),
        FlumeAgent::start(&home, &setup, input),
    );
    let rounds = Rounds {
        title: "Kafka → tab-joiner → file channel → Hive",
        costs: from_kafka(
            bench_context,
            &kafka,
            input,
            input.events,
            &agent,
            flume_agent,
        )?,
        input,
    };

    // The last column is the time of the run, so only its presence can be compared.
    let [ours, theirs] = ["flumewasm", "flume"].map(|table| {
        let columns = "k_topic, crc32(k_data), k_partition, k_offset, k_key, k_time > 0";
        let mut rows = hive.sql(&format!("SELECT {columns} FROM {table}"));
        rows.sort();
        rows
    });
    let (found, wanted) = (
        ours.len() as u64,
        input.events * u64::from(bench_context.rounds + 1),
    );
    ensure!(found == wanted, "Hive reads {found} of our {wanted} rows");
    let differing = ours.iter().zip(&theirs).find(|(a, b)| a != b);
    ensure!(ours == theirs, "the two tables differ: {differing:?}");
    Ok(rounds.rows(&[(Unit::EventsPerCpuSecond, Target::AtLeastTimes(6.0))]))
}

fn broker() -> Kafka {
    let kafka = Kafka::start();
    kafka.create_topic(TOPIC, PARTITIONS);
    kafka
}

fn kafka_source(kafka: &Kafka) -> String {
    format!(
        r#"type = "kafka"
        brokers = ["{}"]
        topics = ["{TOPIC}"]
        group = "flumewasm""#,
        kafka.address
    )
}

/// Each round's records are in the topic before either reads them. `kept` of them reach a sink.
fn from_kafka(
    bench_context: &BenchContext,
    kafka: &Kafka,
    input: &Input,
    kept: u64,
    agent: &Agent,
    mut flume_agent: FlumeAgent,
) -> Result<Vec<(Cost, Cost)>> {
    let costs = bench_context.repeat(|| {
        let lines = BufReader::new(File::open(&input.path)?).lines();
        let records = lines.map_while(Result::ok).zip(0..).map(|(line, number)| {
            let key = format!(r#"{{"id":{number}}}"#);
            Record::new(line).keyed(key).on(number % PARTITIONS as i32)
        });
        kafka.produce(TOPIC, records);
        rustix::fs::sync();
        Ok((agent.run_once(input.events)?.0, flume_agent.deliver(kept)?))
    })?;
    flume_agent.stop();
    Ok(costs)
}

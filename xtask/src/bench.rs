//! `cargo xtask bench`: measures the release binary from outside, beside other programs that do the
//! same job. `docs/performance.md` gives the method.
//!
//! - A workload yields figures only if its output was right.
//! - A missed target is reported as missed. Only a workload that breaks fails the run.
//! - This program is not optimised, so none of its own work is ever inside a measurement.

mod agent;
mod bench_context;
mod chart;
mod columns;
mod contests;
mod digest;
mod events;
mod feeder;
mod fleet;
mod flume;
mod jars;
mod jq;
mod jvm;
mod lake;
mod lake_peers;
mod pauses;
mod pipelines;
mod plugins;
mod report;
mod soak;
mod spread;
mod usage;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;

use bench_context::BenchContext;
use report::{Report, Row};

#[derive(clap::Args)]
pub struct Args {
    /// Only these [default: all but soak]
    workloads: Vec<Workload>,
    /// The share of the usual input to use. 0.01 shows quickly that everything runs
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// How many measured rounds follow the one that warms up
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long the soak lasts
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
    /// Where results.md, results.json and chart.svg go. They keep the other workloads of an
    /// earlier run with the same binary and scale [default: target/bench]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The binary to measure [default: a release build of this checkout]
    #[arg(long, value_name = "FILE", env = "FLUMEWASM_BIN")]
    binary: Option<PathBuf>,
    /// Where python.wasm and js.wasm lie, built from the templates [default: build them]
    #[arg(long, value_name = "DIR")]
    templates: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    /// Kafka, direct or file channel, Iceberg on S3: against Kafka Connect and Flink
    KafkaIceberg,
    /// JSON, file channel, Parquet: against DuckDB's time and pyarrow's size
    Parquet,
    /// The same into ORC
    Orc,
    /// File, envelope-router, file channel, text: against Flume
    Envelopes,
    /// File, log-timestamp, memory channel, text: against Flume
    Clicks,
    /// Kafka, table-router, file channel, gzip on HDFS: against Flume
    KafkaHdfs,
    /// Kafka, tab-joiner, file channel, Hive: against Flume
    KafkaHive,
    /// The envelopes pipeline against `gzip -1` of its input
    Gzip,
    /// The file channel against plain write and fsync
    Channel,
    /// Four plugins against one
    Chain,
    /// All cores against one
    Cores,
    /// Ten times the input
    Tenfold,
    /// Ten times the tailed files, and ten times the live partitions
    Spread,
    /// Each standard plugin against its source compiled natively, and one that keeps everything
    Plugins,
    /// The jq plugin against the jq command
    Jq,
    /// Plugins in Python and JavaScript, and the plain-record world
    Languages,
    /// Java interceptors built from their jar, against the same jar in Flume
    Java,
    /// Three agents with a direct channel against one, and the memory that full files take
    Fleet,
    /// From the kill of an agent with a direct channel until others read its partitions
    Takeover,
    /// From the start to the first event, and the processor's use when idle
    Start,
    /// From a write to the channel, at a low rate
    Latency,
    /// The pause when a Rust plugin is swapped
    Swap,
    /// The pause when an 18 MB Python plugin is swapped
    SwapPython,
    /// The start after a crash with ten million events waiting
    Backlog,
    /// Steady load with swaps and rotation, which must leave memory, descriptors and disk flat
    Soak,
}

impl Workload {
    fn name(self) -> String {
        let value = self.to_possible_value().expect("none is skipped");
        value.get_name().to_owned()
    }

    fn measure(self, bench_context: &BenchContext, args: &Args) -> Result<Vec<Row>> {
        match self {
            Self::KafkaIceberg => lake::against_connect_and_flink(bench_context),
            Self::Parquet => columns::against_duckdb(bench_context, "parquet"),
            Self::Orc => columns::against_duckdb(bench_context, "orc"),
            Self::Envelopes => contests::envelopes(bench_context),
            Self::Clicks => contests::clicks(bench_context),
            Self::KafkaHdfs => contests::kafka_to_hdfs(bench_context),
            Self::KafkaHive => contests::kafka_to_hive(bench_context),
            Self::Gzip => pipelines::against_gzip(bench_context),
            Self::Channel => pipelines::channel_alone(bench_context),
            Self::Chain => pipelines::chain_of_four(bench_context),
            Self::Cores => pipelines::cores(bench_context),
            Self::Tenfold => pipelines::tenfold(bench_context),
            Self::Spread => spread::run(bench_context),
            Self::Plugins => plugins::against_native(bench_context),
            Self::Jq => jq::against_the_command(bench_context),
            Self::Languages => plugins::languages(bench_context),
            Self::Java => jars::against_flume(bench_context),
            Self::Fleet => fleet::three_against_one(bench_context),
            Self::Takeover => fleet::takeover(bench_context),
            Self::Start => pauses::start_and_idle(bench_context),
            Self::Latency => pauses::latency(bench_context),
            Self::Swap => pauses::swap_rust(bench_context),
            Self::SwapPython => pauses::swap_python(bench_context),
            Self::Backlog => pauses::backlog(bench_context),
            Self::Soak => soak::run(bench_context, Duration::from_secs(60) * args.minutes),
        }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let is_sensible = args.scale > 0.0 && args.scale <= 10.0;
    ensure!(is_sensible, "--scale must be above 0 and at most 10");
    let mut workloads = args.workloads.clone();
    if workloads.is_empty() {
        workloads.extend(Workload::value_variants());
        workloads.retain(|&workload| workload != Workload::Soak);
    }
    let target = flumewasm_harness::root().join("target");
    let out = args.out.clone().unwrap_or(target.join("bench"));
    fs::create_dir_all(&out).with_context(|| format!("creating {}", out.display()))?;

    let bench_context = BenchContext::new(args)?;
    let mut report = Report::new(&bench_context)?;
    report.resume(&out);
    let mut failed = Vec::new();
    for workload in workloads {
        let (name, began) = (workload.name(), Instant::now());
        // The harness reports by panicking, and one broken workload should not cost the others.
        let rows = catch_unwind(AssertUnwindSafe(|| workload.measure(&bench_context, args)));
        let rows = rows.unwrap_or_else(|_| Err(anyhow!("it panicked")));
        match &rows {
            Ok(_) => eprintln!("{name}: done in {:.0?}", began.elapsed()),
            Err(why) => {
                eprintln!("{name}: failed: {why:#}");
                failed.push(name.clone());
            }
        }
        report.add(name, args.rounds, rows);
        report.save(&out)?;
    }
    print!("{report}");
    eprintln!("the results are in {}", out.display());
    let failed = failed.join(", ");
    ensure!(failed.is_empty(), "these workloads failed: {failed}");
    Ok(())
}

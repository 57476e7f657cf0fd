//! JSON into Parquet and ORC: time against DuckDB, and size against pyarrow.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use flumewasm_harness::{Scratch, pyarrow, root};

use super::agent::{Agent, Pipeline};
use super::bench_context::BenchContext;
use super::events::{Input, Kind, VISIT_COLUMNS};
use super::report::{Row, Sample, Target, Unit, sides};
use super::usage::{MIB, output};

/// Runs `columns.py` over one input.
struct Peers<'a> {
    python: PathBuf,
    input: &'a Input,
    home: Scratch,
}

#[derive(Clone, Copy)]
struct Seconds {
    cpu: f64,
    wall: f64,
}

impl Peers<'_> {
    fn run(&self, verb: &str, files: &[impl AsRef<Path>]) -> Result<String> {
        let mut command = Command::new(&self.python);
        command.arg(root().join("xtask/src/bench/columns.py"));
        command.arg(verb).arg(&self.input.path);
        output(command.args(files.iter().map(AsRef::as_ref)))
    }

    /// The megabytes of `files`, if they hold exactly the events. It removes them.
    fn check(&self, files: &[PathBuf]) -> Result<f64> {
        self.run("compare", files)?;
        let mut bytes = 0;
        for file in files {
            bytes += file.metadata()?.len();
            fs::remove_file(file)?;
        }
        Ok(bytes as f64 / 1e6)
    }

    /// The time of DuckDB's statement alone, without Python's start.
    fn duckdb(&self) -> Result<Seconds> {
        let files = [self.home.path("duckdb.parquet")];
        let printed = self.run("duckdb", &files)?;
        self.check(&files).context("DuckDB's output is wrong")?;
        let (cpu, wall) = printed.split_once(' ').context("two times")?;
        let (cpu, wall) = (cpu.parse()?, wall.parse()?);
        Ok(Seconds { cpu, wall })
    }

    fn pyarrow_megabytes(&self, format: &str) -> Result<f64> {
        let files = [self.home.path("pyarrow").with_extension(format)];
        self.run("pyarrow", &files)?;
        self.check(&files).context("pyarrow's output is wrong")
    }
}

/// `format` is `parquet` or `orc`.
pub fn against_duckdb(bench_context: &BenchContext, format: &str) -> Result<Vec<Row>> {
    let input = &*bench_context.input(Kind::Visits, 1_000_000)?;
    let peers = Peers {
        python: pyarrow::python("bench-peers", "xtask/src/bench/requirements.txt"),
        input,
        home: Scratch::new(),
    };
    let sink = format!(
        r#"type = "hdfs"
        path = "$OUT"
        format = "{format}"
        compression = "zstd"
        rows = {{ from = "json", columns = "{VISIT_COLUMNS}" }}"#
    );
    let pipeline = Pipeline {
        interceptors: "",
        sink: &sink,
        ..Pipeline::ENVELOPES
    };
    let agent = Agent::new(bench_context, pipeline);
    let rounds = bench_context.repeat(|| {
        input.append_to(&agent.log())?;
        let (cost, _) = agent.run_once(input.events)?;
        let megabytes = peers.check(&agent.home.published("out"));
        let megabytes = megabytes.context("our output is wrong")?;
        let (cpu, wall) = (cost.cpu.as_secs_f64(), cost.wall.as_secs_f64());
        let times = (Seconds { cpu, wall }, peers.duckdb()?);
        Ok((times, megabytes, cost.peak_bytes as f64 / MIB))
    })?;

    let what = format!("JSON file → file channel → {format}");
    let times: Vec<_> = rounds.iter().map(|round| round.0).collect();
    let timed = |unit, figure: fn(Seconds) -> f64| {
        let (ours, theirs) = sides(&times, figure);
        Row::new(&what, unit, ours).against("DuckDB", theirs)
    };
    let mut processor = timed(Unit::CpuSeconds, |it| it.cpu).aiming(Target::AtMostTimes(1.0));
    let mut elapsed = timed(Unit::Seconds, |it| it.wall);
    if format == "parquet" {
        processor = processor.charted();
        elapsed = elapsed.aiming(Target::AtMostTimes(1.2));
    }
    let sizes = Sample::of(rounds.iter().map(|round| round.1));
    let theirs = Sample::of([peers.pyarrow_megabytes(format)?]);
    let size = Row::new(&what, Unit::Megabytes, sizes).against("pyarrow", theirs);
    let peaks = Sample::of(rounds.iter().map(|round| round.2));
    Ok(vec![
        processor,
        elapsed,
        size.aiming(Target::AtMostTimes(1.1)),
        Row::new(&what, Unit::PeakMebibytes, peaks),
    ])
}

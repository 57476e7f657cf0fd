//! The envelopes pipeline against yardsticks, and against variations of itself.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::agent::{Agent, NULL, Pipeline, number};
use super::bench_context::BenchContext;
use super::contests::PEAK_MEBIBYTES;
use super::events::{Input, Kind};
use super::report::{Row, Sample, Target, Unit, sides};
use super::usage::{Cost, MIB, cost_of};

/// The most that any source puts in one batch.
const BATCH_BYTES: usize = 1 << 20;

fn envelopes(bench_context: &BenchContext) -> Result<Rc<Input>> {
    bench_context.input(Kind::Envelopes, 1_000_000)
}

pub fn against_gzip(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let (input, agent) = (
        envelopes(bench_context)?,
        Agent::new(bench_context, Pipeline::ENVELOPES),
    );
    let rounds = bench_context.repeat(|| {
        let mut gzip = Command::new("gzip");
        gzip.arg("-1").stdin(File::open(&input.path)?);
        Ok((agent.land(&input, 1)?, cost_of(gzip.stdout(Stdio::null()))?))
    })?;
    let (ours, gzip) = sides(&rounds, |cost| cost.wall.as_secs_f64());
    let row = Row::new("the envelopes pipeline", Unit::Seconds, ours).against("gzip -1", gzip);
    Ok(vec![row.aiming(Target::AtMostTimes(0.3))])
}

pub fn channel_alone(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let bare = Pipeline {
        interceptors: "",
        sink: NULL,
        ..Pipeline::ENVELOPES
    };
    let (input, agent) = (envelopes(bench_context)?, Agent::new(bench_context, bare));
    let rounds = bench_context.repeat(|| {
        input.append_to(&agent.log())?;
        let (cost, summary) = agent.run_once(input.events)?;
        let delivered = number(&summary, "/channels/0/delivered")?;
        ensure!(delivered == input.events, "it delivered {delivered} events");
        Ok((cost.wall, write_and_sync(&input, &agent)?))
    })?;
    let (ours, plain) = sides(&rounds, |time| {
        input.bytes as f64 / 1e6 / time.as_secs_f64()
    });
    let row = Row::new("file → file channel → null", Unit::MegabytesPerSecond, ours);
    let row = row.against("write and fsync", plain);
    Ok(vec![row.aiming(Target::AtLeastTimes(0.7))])
}

/// How long it takes to read the input in batches, and to write and sync each.
fn write_and_sync(input: &Input, beside: &Agent) -> Result<Duration> {
    let (path, mut batch) = (beside.home.path("plain"), vec![0; BATCH_BYTES]);
    let began = Instant::now();
    let (mut from, mut to) = (File::open(&input.path)?, File::create(&path)?);
    while let length @ 1.. = from.read(&mut batch)? {
        to.write_all(&batch[..length])?;
        to.sync_data()?;
    }
    let time = began.elapsed();
    fs::remove_file(path)?;
    Ok(time)
}

pub fn chain_of_four(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let four = Pipeline {
        interceptors: r#"{ plugin = "json-filter" }, { plugin = "timestamp" },
            { plugin = "json-headers", settings = { header.user = "data.user" } },
            { plugin = "envelope-router" }"#,
        ..Pipeline::ENVELOPES
    };
    let (four, one) = (
        Agent::new(bench_context, four),
        Agent::new(bench_context, Pipeline::ENVELOPES),
    );
    let rates = throughputs(bench_context, &four, &one)?;
    let row = Row::new("a chain of four plugins", Unit::EventsPerSecond, rates.0);
    let row = row.against("one plugin", rates.1);
    Ok(vec![row.aiming(Target::AtLeastTimes(0.75))])
}

pub fn cores(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let one = Agent::new(bench_context, Pipeline::ENVELOPES).on_one_core()?;
    let rates = throughputs(
        bench_context,
        &Agent::new(bench_context, Pipeline::ENVELOPES),
        &one,
    )?;
    let what = format!("on {} cores", std::thread::available_parallelism()?);
    let row = Row::new(what, Unit::EventsPerSecond, rates.0);
    Ok(vec![row.against("on one", rates.1)])
}

fn throughputs(
    bench_context: &BenchContext,
    first: &Agent,
    second: &Agent,
) -> Result<(Sample, Sample)> {
    let input = envelopes(bench_context)?;
    let rounds = bench_context.repeat(|| Ok((first.land(&input, 1)?, second.land(&input, 1)?)))?;
    let rate = |cost: Cost| input.events as f64 / cost.wall.as_secs_f64();
    Ok(sides(&rounds, rate))
}

/// The large input is run once: it is as long as ten rounds.
pub fn tenfold(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let (input, agent) = (
        envelopes(bench_context)?,
        Agent::new(bench_context, Pipeline::ENVELOPES),
    );
    let usual = bench_context.repeat(|| agent.land(&input, 1))?;
    let large = agent.land(&input, 10)?;
    let rate = |cost: &Cost| input.events as f64 / cost.wall.as_secs_f64();
    let peak = |cost: &Cost| cost.peak_bytes as f64 / MIB;
    let row = |unit, large: f64, usual: Sample| {
        Row::new("ten times the input", unit, Sample::of([large])).against("the usual", usual)
    };
    let rates = Sample::of(usual.iter().map(rate));
    let peaks = Sample::of(usual.iter().map(peak));
    Ok(vec![
        row(Unit::EventsPerSecond, 10.0 * rate(&large), rates),
        row(Unit::PeakMebibytes, peak(&large), peaks).aiming(Target::AtMost(PEAK_MEBIBYTES)),
    ])
}

//! How time and memory grow with the number of tailed files, and of live partitions.

use anyhow::{Context, Result};

use super::agent::{Agent, Pipeline};
use super::digest::Digest;
use super::report::{Row, Target, Unit, sides};
use super::rig::Rig;
use super::usage::{Cost, MIB};

/// Of each file, or for each partition.
const LINES: u64 = 100;

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let mut rows = tenfold(rig, "tailed files", 1000, |count| cost(rig, count, 1))?;
    let partitions = tenfold(rig, "live partitions", 500, |count| cost(rig, 1, count))?;
    rows.extend(partitions);
    Ok(rows)
}

fn tenfold(
    rig: &Rig,
    things: &str,
    usual: u64,
    cost: impl Fn(u64) -> Result<Cost>,
) -> Result<Vec<Row>> {
    let usual = rig.scaled(usual, 1);
    let rounds = rig.repeat(|| Ok((cost(10 * usual)?, cost(usual)?)))?;
    let row = |unit, figure: fn(Cost) -> f64| {
        let (many, few) = sides(&rounds, figure);
        let row = Row::new(format!("{} {things}", 10 * usual), unit, many);
        row.against("a tenth", few)
            .aiming(Target::AtMostTimes(10.0))
    };
    Ok(vec![
        row(Unit::Seconds, |cost| cost.wall.as_secs_f64()),
        row(Unit::PeakMebibytes, |cost| cost.peak_bytes as f64 / MIB),
    ])
}

/// A new agent lands `files` in `partitions`, each of which is written to until the very end.
fn cost(rig: &Rig, files: u64, partitions: u64) -> Result<Cost> {
    let pipeline = Pipeline {
        source: "type = 'taildir'\npaths = ['in/*.log']",
        interceptors: "{ plugin = 'json-headers', settings = { header.key = 'key' } }",
        channel: "file",
        sink: "type = 'hdfs'\npath = '$OUT/%{key}'",
    };
    let (agent, mut expected) = (Agent::new(rig, pipeline), Digest::default());
    for file in 0..files {
        let mut text = String::new();
        for number in 0..partitions * LINES {
            let key = number % partitions;
            let line = format!(r#"{{"key":{key},"file":{file},"number":{number}}}"#);
            expected.add(key.to_string(), line.as_bytes());
            text.extend([&line, "\n"]);
        }
        agent.home.write(format!("in/{file}.log"), text);
    }
    rustix::fs::sync();
    let (cost, _) = agent.run_once(expected.lines())?;
    let landed = Digest::of(&agent.home, "out")?;
    (landed.require(1, &expected)).context("our output is wrong")?;
    Ok(cost)
}

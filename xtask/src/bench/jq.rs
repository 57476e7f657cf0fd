//! Reshaping JSON: the whole agent with the `jq` plugin, against the `jq` command on the `PATH`.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flumewasm_harness::Scratch;

use super::agent::{Agent, Pipeline};
use super::bench_context::BenchContext;
use super::digest::Digest;
use super::events::Kind;
use super::report::{Row, Target, Unit, sides};
use super::usage::{Cost, cost_of, output};

/// It passes on no fraction, since versions of jq spell those differently.
const PROGRAM: &str = r#"{
  id,
  day: .ts[:10],
  user: {id: .user, country, client: "\(.device)/\(.browser)"},
  event: (.action | ascii_upcase),
  page: (.url | split("/")[3]),
  cents: ((.price * 100 | round) * .qty),
  status: (if .paid then "paid" else "open" end)
}"#;

pub fn against_the_command(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let version = output(Command::new("jq").arg("--version"))?;
    let input = bench_context.input(Kind::Visits, 300_000)?;
    let pipeline = Pipeline {
        interceptors: &format!("{{ plugin = 'jq', settings.body = '''{PROGRAM}''' }}"),
        sink: "type = 'hdfs'\npath = '$OUT'",
        ..Pipeline::ENVELOPES
    };
    let agent = Agent::new(bench_context, pipeline);
    let rounds = bench_context.repeat(|| {
        input.append_to(&agent.log())?;
        let (ours, _) = agent.run_once(input.events)?;
        let landed = Digest::of(&agent.home, "out")?;
        fs::remove_dir_all(agent.home.path("out"))?;

        let home = Scratch::new();
        home.write("out/events", "");
        let mut jq = Command::new("jq");
        jq.args(["-c", PROGRAM]).arg(&input.path);
        let theirs = cost_of(jq.stdout(File::create(home.path("out/events"))?))?;
        let printed = Digest::of(&home, "out")?;

        let lines = printed.lines();
        ensure!(lines == input.events, "jq printed {lines} lines");
        (landed.require(1, &printed)).context("our output is not jq's")?;
        Ok((ours, theirs))
    })?;
    let row = |unit, figure: fn(Cost) -> f64| {
        let (ours, theirs) = sides(&rounds, figure);
        let row = Row::new(format!("reshaping events, beside {version}"), unit, ours);
        row.against("jq", theirs).aiming(Target::AtMostTimes(1.0))
    };
    Ok(vec![
        row(Unit::CpuSeconds, |cost| cost.cpu.as_secs_f64()),
        row(Unit::Seconds, |cost| cost.wall.as_secs_f64()),
    ])
}

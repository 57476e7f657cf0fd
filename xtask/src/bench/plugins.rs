//! What one plugin costs per event: the processor time that the agent charges to it, which covers
//! copying a batch in, the call, and copying out and checking the verdicts.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flumewasm_harness::plugins::built;
use flumewasm_harness::root;

use super::agent::{Agent, NULL, Pipeline, number};
use super::bench_context::BenchContext;
use super::events::{Input, Kind};
use super::report::{Row, Sample, Target, Unit, sides};
use super::usage::output;
use crate::{cargo, succeed};

const EVENTS: u64 = 200_000;

/// Every event has one header, as the native runner's do.
const SOURCE: &str = r#"type = "taildir"
groups = [{ dir = ".", pattern = "events[.]log", headers = { topic = "events" } }]"#;

type Settings = &'static [(&'static str, &'static str)];

type Standard = (&'static str, Kind, Settings);

const READING_JSON: [Standard; 7] = [
    ("cdc", Kind::Changes, &[]),
    ("envelope-router", Kind::Envelopes, &[]),
    ("json-filter", Kind::Envelopes, &[]),
    (
        "json-headers",
        Kind::Envelopes,
        &[("header.user", "data.user")],
    ),
    ("lookup", Kind::Envelopes, LOOKUP),
    ("tab-joiner", Kind::Envelopes, &[]),
    ("table-router", Kind::Requests, &[("table.events", "web")]),
];
const OTHERS: [Standard; 10] = [
    ("host", Kind::Envelopes, &[]),
    ("kv-columns", Kind::Clicks, &[]),
    ("log-timestamp", Kind::Clicks, &[]),
    ("regex_extractor", Kind::Clicks, EXTRACTION),
    ("regex_filter", Kind::Clicks, &[("regex", r"page=c\w+")]),
    ("remove_header", Kind::Envelopes, &[("withName", "topic")]),
    ("search_replace", Kind::Clicks, MASKING),
    ("static", Kind::Envelopes, &[]),
    ("timestamp", Kind::Envelopes, &[]),
    ("uuid", Kind::Envelopes, &[]),
];
const LOOKUP: Settings = &[("file", "cities"), ("key", "data.city"), ("into", "place")];
/// The file that `lookup` is granted.
const CITIES: &str = "city,country,zone\nParis,FR,+1\n上海,CN,+8\nSão Paulo,BR,-3\nLagos,NG,+1\n";
const EXTRACTION: Settings = &[
    ("regex", r"browser=(\w+)"),
    ("serializers", "s"),
    ("serializers.s.name", "browser"),
];
const MASKING: Settings = &[
    ("searchPattern", r"user_id=(\w{4})\w+"),
    ("replaceString", "user_id=$1"),
];

/// An agent that does little but run one plugin.
struct Trial(Agent);

impl Trial {
    fn new(bench_context: &BenchContext, plugin: &str, settings: Settings) -> Self {
        let setting = |(key, value): &(&str, &str)| format!("'{key}' = '{value}'");
        let settings = settings.iter().map(setting).collect::<Vec<_>>().join(", ");
        let pipeline = Pipeline {
            source: SOURCE,
            interceptors: &format!("{{ plugin = '{plugin}', settings = {{ {settings} }} }}"),
            channel: "memory",
            sink: NULL,
        };
        Self(Agent::new(bench_context, pipeline))
    }

    /// With one instance, as the native runner has.
    fn alone(bench_context: &BenchContext, plugin: &str, settings: Settings) -> Self {
        let trial = Self::new(bench_context, plugin, settings);
        let limits = format!("[plugins.{plugin}]\ninstances = 1\n");
        trial.0.home.append("agent.toml", limits);
        trial
    }

    /// Nanoseconds per event, and how many events came out.
    fn run(&self, input: &Input) -> Result<(f64, u64)> {
        input.append_to(&self.0.log())?;
        let (_, summary) = self.0.run_once(input.events)?;
        let spent = number(&summary, "/plugins/0/cpu_us")? as f64 * 1000.0;
        let passed = number(&summary, "/plugins/0/events/out")?;
        Ok((spent / input.events as f64, passed))
    }
}

pub fn against_native(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let native = build_native()?;
    let mut rows = Vec::new();
    for plugin in READING_JSON {
        rows.push(compare(bench_context, &native, plugin)?.aiming(Target::AtMostTimes(1.3)));
    }
    for plugin in OTHERS {
        rows.push(compare(bench_context, &native, plugin)?);
    }
    // The ratio of two geometric means is the geometric mean of the ratios.
    let natives = rows.iter().filter_map(|row| row.compared.as_ref());
    let native = geometric_mean(natives.map(|native| native.sample));
    let ours = geometric_mean(rows.iter().map(|row| row.ours));
    let mean = Row::new("their geometric mean", Unit::NanosecondsPerEvent, ours);
    rows.push(
        mean.against("native", native)
            .aiming(Target::AtMostTimes(1.5)),
    );
    let keep = passing(
        bench_context,
        "a plugin that keeps everything",
        &built("keep"),
        EVENTS,
    )?;
    rows.push(keep.aiming(Target::AtMost(100.0)));
    Ok(rows)
}

fn compare(bench_context: &BenchContext, native: &Path, standard: Standard) -> Result<Row> {
    let (plugin, kind, settings) = standard;
    let input = bench_context.input(kind, EVENTS)?;
    let trial = Trial::alone(bench_context, plugin, settings);
    let home = &trial.0.home;
    if settings == LOOKUP {
        home.write("cities", CITIES);
        home.append("agent.toml", "files = { cities = 'cities' }\n");
    }
    let mut command = Command::new(native);
    command.current_dir(home.dir()).env("TZ", "UTC");
    command.arg(plugin).arg(&input.path);
    command.args(settings.iter().flat_map(|&(key, value)| [key, value]));
    let rounds = bench_context.repeat(|| {
        let ((sandboxed, passed), printed) = (trial.run(&input)?, output(&mut command)?);
        let (time, kept) = printed.split_once(' ').context("a time and a count")?;
        let agree = kept.parse() == Ok(passed);
        ensure!(agree, "it passes {passed} events, and natively {kept}");
        Ok((sandboxed, time.parse::<f64>()?))
    });
    let (ours, native) = sides(&rounds.context(plugin)?, |time| time);
    Ok(Row::new(plugin, Unit::NanosecondsPerEvent, ours).against("native", native))
}

fn geometric_mean(samples: impl Iterator<Item = Sample>) -> Sample {
    let logarithms = Vec::from_iter(samples.map(|sample| sample.median.ln()));
    Sample::of([(logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()])
}

pub fn languages(bench_context: &BenchContext) -> Result<Vec<Row>> {
    let plain = "Rust in the plain-record world, keeping everything";
    Ok(vec![
        passing(bench_context, plain, &built("plain"), EVENTS)?,
        passing(
            bench_context,
            "the Python template",
            &bench_context.template("python")?,
            20_000,
        )?,
        passing(
            bench_context,
            "the JavaScript template",
            &bench_context.template("js")?,
            20_000,
        )?,
        on_all_cores(
            bench_context,
            "the Python template",
            &bench_context.template("python")?,
        )?,
    ])
}

/// How much a stateless plugin that does most of the work gains by its further instances.
fn on_all_cores(bench_context: &BenchContext, what: &str, component: &[u8]) -> Result<Row> {
    let input = bench_context.input(Kind::Envelopes, 5 * EVENTS)?;
    let agent = || Trial::new(bench_context, "own", &[]).0;
    let (all, one) = (agent(), agent().on_one_core()?);
    let rate = |agent: &Agent| {
        input.append_to(&agent.log())?;
        let (cost, _) = agent.run_once(input.events)?;
        anyhow::Ok(input.events as f64 / cost.wall.as_secs_f64())
    };
    all.install("own", component);
    one.install("own", component);
    let rounds = bench_context.repeat(|| Ok((rate(&all)?, rate(&one)?)))?;
    let (on_all, on_one) = sides(&rounds, |rate| rate);
    let what = format!("{what} on {} cores", std::thread::available_parallelism()?);
    Ok(Row::new(what, Unit::EventsPerSecond, on_all).against("on one", on_one))
}

/// The cost of a component that passes every envelope on.
fn passing(bench_context: &BenchContext, what: &str, component: &[u8], events: u64) -> Result<Row> {
    let (input, trial) = (
        bench_context.input(Kind::Envelopes, events)?,
        Trial::alone(bench_context, "own", &[]),
    );
    trial.0.install("own", component);
    let times = bench_context.repeat(|| {
        let (time, passed) = trial.run(&input)?;
        ensure!(passed == input.events, "{what} passed {passed} events");
        Ok(time)
    })?;
    Ok(Row::new(what, Unit::NanosecondsPerEvent, Sample::of(times)))
}

/// The standard plugins' source, built for this machine with the settings of their components.
fn build_native() -> Result<PathBuf> {
    let (plugins, mut cargo) = (root().join("plugins"), cargo());
    let target = plugins.join("target");
    cargo.args(["build", "--quiet", "--locked", "--release"]);
    cargo.args(["--package", "native", "--target-dir"]);
    succeed(cargo.arg(&target).current_dir(plugins))?;
    Ok(target.join("release/native"))
}

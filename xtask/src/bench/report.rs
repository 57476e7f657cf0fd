//! The figures of a run, as a Markdown table and as JSON.
//!
//! A run adds to the results that it finds, if they are of the same binary, machine and scale.

use std::fmt;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::bench_context::BenchContext;
use super::chart;
use super::usage::{output, proc_field};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Sample {
    /// There must be at least one value.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Self {
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            least: values[0],
            most: values[last],
        }
    }
}

/// One figure for both sides of each round.
pub fn sides<T: Copy>(rounds: &[(T, T)], figure: impl Fn(T) -> f64) -> (Sample, Sample) {
    let first = Sample::of(rounds.iter().map(|round| figure(round.0)));
    (
        first,
        Sample::of(rounds.iter().map(|round| figure(round.1))),
    )
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, least, most] = [self.median, self.least, self.most].map(figure);
        match least == most {
            true => write!(f, "{median}"),
            false => write!(f, "{median} ({least}–{most})"),
        }
    }
}

/// A number to three significant digits, with commas between its thousands.
pub fn figure(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    let decimals = 2 - value.log10().floor() as i32;
    if decimals > 0 && value.fract() != 0.0 {
        return format!("{value:.*}", decimals as usize);
    }
    let step = 10_f64.powi(-decimals).max(1.0);
    let mut digits = format!("{:.0}", (value / step).round() * step);
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    EventsPerSecond,
    EventsPerCpuSecond,
    MegabytesPerSecond,
    CpuSeconds,
    PeakMebibytes,
    Megabytes,
    Seconds,
    Milliseconds,
    NanosecondsPerEvent,
    PercentOfACore,
    Count,
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EventsPerSecond => "events/s",
            Self::EventsPerCpuSecond => "events per CPU second",
            Self::MegabytesPerSecond => "MB/s",
            Self::CpuSeconds => "CPU seconds",
            Self::PeakMebibytes => "peak MiB",
            Self::Megabytes => "MB",
            Self::Seconds => "s",
            Self::Milliseconds => "ms",
            Self::NanosecondsPerEvent => "ns per event",
            Self::PercentOfACore => "% of a core",
            Self::Count => "",
        })
    }
}

/// A limit on the median, on its ratio to the other side's, or on the worst round.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    AtLeastTimes(f64),
    AtMostTimes(f64),
    AtMost(f64),
    AlwaysAtMost(f64),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeastTimes(times) => write!(f, "≥ {times}×"),
            Self::AtMostTimes(times) => write!(f, "≤ {times}×"),
            Self::AtMost(limit) => write!(f, "≤ {limit}"),
            Self::AlwaysAtMost(limit) => write!(f, "always ≤ {limit}"),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub with: String,
    #[serde(flatten)]
    pub sample: Sample,
    /// Our median over theirs.
    pub ratio: f64,
}

#[derive(Serialize, Deserialize)]
struct Outcome {
    target: Target,
    met: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub what: String,
    pub unit: Unit,
    pub ours: Sample,
    pub compared: Option<Comparison>,
    targets: Vec<Outcome>,
    pub is_charted: bool,
}

impl Row {
    pub fn new(what: impl Into<String>, unit: Unit, ours: Sample) -> Self {
        Self {
            what: what.into(),
            unit,
            ours,
            compared: None,
            targets: Vec::new(),
            is_charted: false,
        }
    }

    pub fn against(mut self, with: &str, sample: Sample) -> Self {
        let ratio = self.ours.median / sample.median;
        self.compared = Some(Comparison {
            with: with.to_owned(),
            sample,
            ratio,
        });
        self
    }

    pub fn aiming(mut self, target: Target) -> Self {
        let ratio = self.compared.as_ref().map(|compared| compared.ratio);
        let met = match target {
            Target::AtLeastTimes(times) => ratio.is_some_and(|ratio| ratio >= times),
            Target::AtMostTimes(times) => ratio.is_some_and(|ratio| ratio <= times),
            Target::AtMost(limit) => self.ours.median <= limit,
            Target::AlwaysAtMost(limit) => self.ours.most <= limit,
        };
        self.targets.push(Outcome { target, met });
        self
    }

    pub fn charted(mut self) -> Self {
        self.is_charted = true;
        self
    }

    /// The cells from the unit on.
    fn cells(&self) -> String {
        let compared = self.compared.as_ref().map_or(" | ".into(), |other| {
            format!(
                "{}: {} | {}×",
                other.with,
                other.sample,
                figure(other.ratio)
            )
        });
        let outcome = |Outcome { target, met }: &Outcome| {
            format!("{target}: {}", if *met { "met" } else { "**missed**" })
        };
        let targets: Vec<String> = self.targets.iter().map(outcome).collect();
        let (unit, ours, targets) = (self.unit, self.ours, targets.join("; "));
        format!("{unit} | {ours} | {compared} | {targets}")
    }
}

#[derive(Serialize, Deserialize)]
struct Workload {
    name: String,
    rounds: u32,
    rows: Vec<Row>,
    failure: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    version: String,
    /// The binary's CRC-32, which tells builds of one version apart.
    checksum: u32,
    machine: String,
    /// The one-minute load average before the run, or the highest of several runs. Figures mean
    /// little unless it was near 0.
    load: f64,
    scale: f64,
    workloads: Vec<Workload>,
}

impl Report {
    pub fn new(bench_context: &BenchContext) -> Result<Self> {
        let cores = std::thread::available_parallelism()?;
        let processor = proc_field("/proc/cpuinfo", "model name");
        let processor = processor.unwrap_or_else(|_| std::env::consts::ARCH.into());
        let memory = proc_field("/proc/meminfo", "MemTotal")?;
        let gibibytes = memory.trim_end_matches(" kB").parse::<f64>()? / f64::from(1 << 20);
        let disk = output(
            Command::new("df")
                .arg("--output=fstype")
                .arg(bench_context.pool.dir()),
        )?;
        let disk = disk.lines().last().unwrap_or_default();
        let load = fs::read_to_string("/proc/loadavg")?;
        Ok(Self {
            version: output(Command::new(&bench_context.binary).arg("--version"))?,
            checksum: crc32fast::hash(&fs::read(&bench_context.binary)?),
            machine: format!("{cores} cores of {processor}, {gibibytes:.0} GiB, {disk}"),
            load: load.split(' ').next().unwrap_or_default().parse()?,
            scale: bench_context.scale,
            workloads: Vec::new(),
        })
    }

    /// Takes over the workloads that were saved in `dir`, if they were measured alike.
    pub fn resume(&mut self, dir: &Path) {
        let saved = fs::read(dir.join("results.json")).unwrap_or_default();
        let conditions = |it: &Self| (it.checksum, it.machine.clone(), it.scale);
        if let Ok(earlier) = serde_json::from_slice(&saved)
            && conditions(&earlier) == conditions(self)
        {
            self.load = self.load.max(earlier.load);
            self.workloads = earlier.workloads;
        }
    }

    /// Adds a workload, in place of any of that name.
    pub fn add(&mut self, name: String, rounds: u32, rows: Result<Vec<Row>>) {
        let new = Workload {
            name,
            rounds,
            failure: rows.as_ref().err().map(|why| format!("{why:#}")),
            rows: rows.unwrap_or_default(),
        };
        match self.workloads.iter_mut().find(|it| it.name == new.name) {
            Some(earlier) => *earlier = new,
            None => self.workloads.push(new),
        }
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        fs::write(dir.join("results.md"), self.to_string())?;
        let json = serde_json::to_string_pretty(self)?;
        fs::write(dir.join("results.json"), json + "\n")?;
        let rows = self.workloads.iter().flat_map(|workload| &workload.rows);
        let charted: Vec<&Row> = rows.filter(|row| row.is_charted).collect();
        if !charted.is_empty() {
            fs::write(dir.join("chart.svg"), chart::svg(&charted, &self.machine))?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} on {}. Scale: {}. Load average at the start: {}. Each figure is the median of \
             its workload's rounds, with the least and the most.\n",
            self.version, self.machine, self.scale, self.load
        )?;
        writeln!(
            f,
            "| Workload (rounds) | Measure | Unit | flumewasm | Compared with | Ratio | Target |\n\
             |---|---|---|--:|--:|--:|---|"
        )?;
        for workload in &self.workloads {
            let (mut name, mut above) = (format!("`{}` ({})", workload.name, workload.rounds), "");
            if workload.failure.is_some() {
                writeln!(f, "| {name} | **failed** | | | | | |")?;
            }
            for row in &workload.rows {
                let what = if row.what == above { "" } else { &row.what };
                writeln!(f, "| {name} | {what} | {} |", row.cells())?;
                (name, above) = (String::new(), &row.what);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_significant_digits() {
        let values = [
            1_234_567.0,
            98_765.0,
            999.7,
            123.4,
            12.34,
            0.01234,
            30.0,
            0.0,
        ];
        let shown = "1,230,000 98,800 1,000 123 12.3 0.0123 30 0";
        assert_eq!(values.map(figure).join(" "), shown);
    }

    #[test]
    fn a_missed_target_is_shown_as_missed() {
        let row = Row::new("", Unit::Seconds, Sample::of([9.0, 1.0, 3.0, 5.0]))
            .against("other", Sample::of([2.0]))
            .aiming(Target::AtLeastTimes(2.0))
            .aiming(Target::AlwaysAtMost(8.0));
        let cells = "s | 4 (1–9) | other: 2 | 2× | ≥ 2×: met; always ≤ 8: **missed**";
        assert_eq!(row.cells(), cells);
    }

    #[test]
    fn a_run_adds_to_the_results_of_the_same_binary_only() {
        let dir = tempfile::tempdir().unwrap();
        let run = |checksum, workload: &str, seconds| {
            let mut report = Report {
                version: String::new(),
                checksum,
                machine: String::new(),
                load: 0.0,
                scale: 1.0,
                workloads: Vec::new(),
            };
            report.resume(dir.path());
            let row = Row::new("", Unit::Seconds, Sample::of([seconds]));
            let row = row.against("other", Sample::of([1.0]));
            report.add(
                workload.into(),
                3,
                Ok(vec![row.aiming(Target::AtMost(2.0))]),
            );
            report.save(dir.path()).unwrap();
            Vec::from_iter(report.workloads.iter().map(|it| it.rows[0].ours.median))
        };
        assert_eq!(run(1, "first", 1.0), [1.0]);
        assert_eq!(run(1, "second", 2.0), [1.0, 2.0]);
        assert_eq!(run(1, "first", 3.0), [3.0, 2.0]);
        assert_eq!(run(2, "second", 4.0), [4.0]);
    }
}

//! A peer's JVM. It runs only during its own rounds and is frozen between them, so its code stays
//! compiled and its connections open, and it takes nothing from the other sides.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flumewasm_harness::Process;

use super::usage::{Cost, TIMEOUT, Vitals, cpu_in};

const HEALTH_INTERVAL: Duration = Duration::from_secs(5);

pub struct Jvm {
    name: &'static str,
    process: Process,
}

impl Jvm {
    pub fn frozen(name: &'static str, mut process: Process) -> Self {
        process.freeze();
        Self { name, process }
    }

    fn vitals(&self) -> Result<Vitals> {
        Vitals::of(self.process.id()).with_context(|| self.how_it_ended())
    }

    /// Its processor time so far, less that of its compilers, whose threads must never end.
    pub fn cpu_without_compilers(&self) -> Result<Duration> {
        let mut compiling = Duration::ZERO;
        for thread in fs::read_dir(format!("/proc/{}/task", self.process.id()))? {
            // Other threads come and go.
            let stat = fs::read_to_string(thread?.path().join("stat")).unwrap_or_default();
            if stat.contains(" CompilerThre") {
                compiling += cpu_in(&stat)?;
            }
        }
        Ok(self.vitals()?.cpu - compiling)
    }

    fn how_it_ended(&self) -> String {
        format!("{} has ended:\n{}", self.name, self.process.end_of_log())
    }

    /// Lets it run until it `is_done`, which is asked after every `pause`.
    pub fn run_until(
        &mut self,
        pause: Duration,
        mut is_done: impl FnMut(&Self) -> Result<bool>,
    ) -> Result<Cost> {
        let (before, began) = (self.vitals()?, Instant::now());
        self.process.thaw();
        let mut checked = began;
        while !is_done(self)? {
            std::thread::sleep(pause);
            if checked.elapsed() > HEALTH_INTERVAL {
                self.require_health()?;
                ensure!(began.elapsed() < TIMEOUT, "{} is stuck", self.name);
                checked = Instant::now();
            }
        }
        let (wall, after) = (began.elapsed(), self.vitals()?);
        self.process.freeze();
        self.require_health()?;
        Ok(Cost {
            wall,
            cpu: after.cpu - before.cpu,
            peak_bytes: after.peak_bytes,
        })
    }

    /// Any error spoils a round: the time of a retry would be the set-up's fault, not the peer's.
    fn require_health(&mut self) -> Result<()> {
        let (name, log) = (self.name, self.process.log());
        let trouble = log.lines().skip_while(|line| !line.contains("ERROR"));
        let trouble = trouble.take(60).collect::<Vec<_>>().join("\n");
        ensure!(trouble.is_empty(), "{name} had trouble:\n{trouble}");
        ensure!(self.process.is_running(), self.how_it_ended());
        Ok(())
    }

    /// Stops it cleanly.
    pub fn stop(mut self) {
        self.process.thaw();
        self.process.terminate();
    }
}

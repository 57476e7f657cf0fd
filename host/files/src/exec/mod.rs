//! Runs a command and reads the lines it prints.
//!
//! - A full channel makes the command wait on its pipe; nothing is dropped.
//! - The command has a process group of its own, so that a stop ends a shell's whole pipeline.
//!   What it prints before it ends is still read.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use flumewasm_config::model::files::ExecSource;
use flumewasm_event::{Intake, Misconfigured, Source};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::feed::{self, CHUNK_BYTES, Feed, Halt};
use crate::lines::{Cursor, Cutter, Ending, Labels};

const STOP_LATENCY: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};
/// How long a command has to end once it is asked to.
const GRACE: Duration = Duration::from_secs(2);
const LONGEST_LOGGED_LINE: u64 = 4096;

/// The `exec` source.
pub struct Exec {
    settings: ExecSource,
    cutter: Cutter,
}

/// A command, which does not outlive this.
struct Running(Child);

impl Running {
    fn signal(&self, signal: Signal) {
        // It fails only if the whole group has ended.
        let _ = kill_process_group(Pid::from_child(&self.0), signal);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.0.wait();
    }
}

impl Exec {
    pub fn new(settings: &ExecSource) -> anyhow::Result<Self> {
        Ok(Self {
            settings: settings.clone(),
            cutter: Cutter::new(
                settings.charset.as_deref(),
                settings.decode_errors,
                settings.multiline.as_ref(),
                settings.batch_size,
            )?,
        })
    }

    /// Its arguments may hold secrets, so messages name only this.
    fn program(&self) -> &str {
        &self.settings.command[0]
    }

    fn spawn(&self, source: &str) -> anyhow::Result<(Running, ChildStdout)> {
        let mut command = Command::new(self.program());
        command.args(&self.settings.command[1..]).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        command.stderr(match self.settings.log_stderr {
            true => Stdio::piped(),
            false => Stdio::null(),
        });
        let spawned = command.spawn().map_err(|error| {
            let reason = format!("cannot run {:?}: {error}", self.program());
            match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
                    Misconfigured(format!("{reason}; check the source's `command`")).into()
                }
                _ => anyhow!(reason),
            }
        });
        let mut running = Running(spawned?);
        if let Some(stderr) = running.0.stderr.take() {
            let source = source.to_owned();
            let thread = std::thread::Builder::new().name("stderr".into());
            thread.spawn(move || log_lines(stderr, &source))?;
        }
        let stdout = running.0.stdout.take().expect("it is piped");
        Ok((running, stdout))
    }

    /// Runs the command once, to its end.
    fn execute(&self, intake: &dyn Intake) -> Result<ExitStatus, Halt> {
        let (mut running, stdout) = self.spawn(intake.name())?;
        self.read(&running, stdout, &mut Feed::new(intake, &self.cutter))?;
        while !intake.stopping() {
            match running
                .0
                .try_wait()
                .context("cannot wait for the command")?
            {
                Some(status) => return Ok(status),
                None => intake.rest(Duration::from_millis(10)),
            };
        }
        Err(Halt::Stopping)
    }

    fn read(
        &self,
        running: &Running,
        mut stdout: ChildStdout,
        feed: &mut Feed<'_>,
    ) -> Result<(), Halt> {
        let labels = Labels::new(self.program().into(), None);
        let join_timeout = self.settings.multiline.as_ref().map(|join| join.timeout.0);
        let (mut chunk, mut unread) = (vec![0; CHUNK_BYTES], Vec::new());
        let (mut cursor, mut last_output) = (Cursor::default(), Instant::now());
        let mut asked_to_end: Option<Instant> = None;
        loop {
            if asked_to_end.is_none() && feed.intake.stopping() {
                running.signal(Signal::TERM);
                asked_to_end = Some(Instant::now());
            }
            let mut ending = Ending::Open;
            let pipe = PollFd::new(&stdout, PollFlags::IN);
            if poll(&mut [pipe], Some(&STOP_LATENCY)) == Ok(1) {
                match stdout.read(&mut chunk).context("cannot read the command")? {
                    0 => ending = Ending::Closed,
                    count => unread.extend_from_slice(&chunk[..count]),
                }
                last_output = Instant::now();
            } else if join_timeout.is_some_and(|timeout| last_output.elapsed() >= timeout) {
                ending = Ending::Paused;
            }
            if asked_to_end.is_some_and(|time| time.elapsed() >= GRACE) {
                ending = Ending::Closed;
            }
            let mut at = 0;
            loop {
                let reading = &mut feed.reading;
                match (feed.cutter).cut(&unread[at..], &mut cursor, ending, &labels, reading) {
                    0 => break,
                    used => at += used,
                }
                feed.flush()?;
            }
            unread.drain(..at);
            if ending == Ending::Closed {
                return Ok(());
            }
        }
    }

    fn supervise(&self, intake: &dyn Intake) -> Result<(), Halt> {
        loop {
            let status = self.execute(intake)?;
            let ended = format!("{:?} ended with {status}", self.program());
            match status.success() {
                true => tracing::info!(source = intake.name(), "{ended}"),
                false if intake.once() => return Err(Halt::Failed(Misconfigured(ended).into())),
                false => intake.report(&anyhow!(ended)),
            }
            let settings = &self.settings;
            if intake.once() || !settings.restart || intake.rest(settings.restart_delay.0) {
                return Ok(());
            }
            intake.count("command_restarts", 1);
        }
    }
}

impl Source for Exec {
    fn run(&mut self, intake: &Arc<dyn Intake>) -> anyhow::Result<()> {
        intake.set_lag(0);
        feed::outcome(self.supervise(&**intake))
    }
}

fn log_lines(stderr: ChildStderr, source: &str) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = (stderr.by_ref().take(LONGEST_LOGGED_LINE)).read_until(b'\n', &mut line) {
        let text = String::from_utf8_lossy(line.trim_ascii_end());
        tracing::warn!(source, "the command says {text:?}");
        line.clear();
    }
}

#[cfg(test)]
mod tests;

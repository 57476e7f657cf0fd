//! A program that logs numbered envelopes at a steady rate, and rotates its log.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::events::Kind;

const BETWEEN_WRITES: Duration = Duration::from_millis(10);

/// Dropping it stops it.
pub struct Feeder {
    stop: Sender<()>,
    thread: JoinHandle<Result<u64>>,
}

/// The name that the log gets at its `rotation`, counted from 1.
pub fn rotated(log: &Path, rotation: u64) -> PathBuf {
    log.with_added_extension(rotation.to_string())
}

impl Feeder {
    pub fn start(log: PathBuf, per_second: u64, per_file: u64) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let open = || File::options().create(true).append(true).open(&log);
            let (mut file, mut written, began) = (open()?, 0, Instant::now());
            while stopped.recv_timeout(BETWEEN_WRITES) == Err(RecvTimeoutError::Timeout) {
                let due = (began.elapsed().as_secs_f64() * per_second as f64) as u64;
                let file_ends = (written / per_file + 1) * per_file;
                let numbers = written..due.min(file_ends);
                written = numbers.end;
                let lines = numbers.map(|number| Kind::Envelopes.event(number).body + "\n");
                file.write_all(lines.collect::<String>().as_bytes())?;
                if written == file_ends {
                    fs::rename(&log, rotated(&log, written / per_file))?;
                    file = open()?;
                }
            }
            Ok(written)
        });
        Self { stop, thread }
    }

    /// Returns how many events it wrote.
    pub fn stop(self) -> Result<u64> {
        drop(self.stop);
        (self.thread.join()).map_err(|_| anyhow!("the feeder panicked"))?
    }
}

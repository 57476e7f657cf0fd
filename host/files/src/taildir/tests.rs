use std::fs;
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use flumewasm_config::model::files::{FileGroup, Multiline, StartAt};
use flumewasm_config::model::{Size, Span};
use flumewasm_event::testing::Recorder;

use super::*;
use crate::testing::{Running, until};

struct Logs {
    dir: tempfile::TempDir,
    settings: TaildirSource,
    agent: Arc<Recorder>,
    seen: usize,
    running: Option<Running>,
}

impl Logs {
    fn new(glob: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let settings = TaildirSource {
            paths: vec![format!("{}/{glob}", dir.path().display())],
            ..TaildirSource::default()
        };
        Self {
            dir,
            settings,
            agent: Recorder::new(),
            seen: 0,
            running: None,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn append(&self, name: &str, text: impl AsRef<[u8]>) {
        let file = File::options()
            .create(true)
            .append(true)
            .open(self.path(name));
        file.unwrap().write_all(text.as_ref()).unwrap();
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(name), text).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn copy(&self, from: &str, to: &str) {
        fs::copy(self.path(from), self.path(to)).unwrap();
    }

    /// Waits until the file system dates what follows later than all that went before.
    fn tick(&self) {
        let now = std::time::SystemTime::now();
        until(|| {
            let probe = tempfile::tempfile_in(self.dir.path()).unwrap();
            probe.metadata().unwrap().modified().unwrap() > now
        });
    }

    /// Rotates `app.log` to `to`, and leaves it with `text`.
    fn rotate(&self, by_copying: bool, to: &str, text: &str) {
        self.tick();
        match by_copying {
            true => self.copy("app.log", to),
            false => self.rename("app.log", to),
        }
        self.write("app.log", text);
    }

    fn news(&mut self) -> Vec<String> {
        let news = self.agent.bodies().split_off(self.seen);
        self.seen += news.len();
        news
    }

    /// The bodies that one more run with `--once` adds.
    fn once(&mut self) -> Vec<String> {
        crate::testing::once(Taildir::new(&self.settings).unwrap(), &self.agent).unwrap();
        self.news()
    }

    fn start(&mut self) {
        let source = Taildir::new(&self.settings).unwrap();
        self.running = Some(Running::new(source, &self.agent));
    }

    fn stop(&mut self) {
        self.running = None;
    }

    /// Begins a run whose scans and rounds are left to `steps`.
    fn step_by_step(&mut self, steps: impl FnOnce(&mut Self, &mut Tailer<'_>)) {
        let (source, intake) = (Taildir::new(&self.settings).unwrap(), self.agent.intake());
        let mut tailer = Tailer::new(&source, &*intake);
        tailer.restore().unwrap();
        steps(self, &mut tailer);
    }

    /// The next bodies, once there are `count`.
    fn next(&mut self, count: usize) -> Vec<String> {
        until(|| self.agent.bodies().len() >= self.seen + count);
        self.news()
    }

    fn keys(&self) -> Vec<String> {
        let name = |key: &String| Path::new(key).file_name().unwrap().display().to_string();
        self.agent.record().positions.keys().map(name).collect()
    }
}

impl Tailer<'_> {
    /// A scan, and a round with no time for more than one chunk.
    fn hurried_poll(&mut self) {
        self.scan().unwrap();
        self.round(Some(Instant::now())).unwrap();
    }

    /// A scan, and a round with all the time it needs.
    fn poll(&mut self) {
        self.scan().unwrap();
        self.round(None).unwrap();
    }
}

/// Lines that fill so many chunks.
fn chunks(count: usize) -> String {
    format!("{}\n", "x".repeat(1023)).repeat(count * feed::CHUNK_BYTES / 1024)
}

fn lines(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix} {n}")).collect()
}

fn text(lines: &[String]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

const NOTHING: [&str; 0] = [];

mod backlog;
mod generations;
mod races;
mod reading;
mod rotation;

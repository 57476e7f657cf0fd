//! The sandbox with real guests: `rogue` and `plain`, from `plugins/testing/`.

mod chains;
mod compatibility;
mod containment;
mod files;
mod json;
mod loading;
mod pool;
mod restarts;
mod swaps;

use std::path::PathBuf;

use flumewasm_event::{Batch, Letter, Origin};
use flumewasm_harness::plugins::{install, rogue};
use flumewasm_sandbox::settings::Interceptor;
use flumewasm_sandbox::{
    Chain, ChainError, ChainOptions, Options, Paused, PluginStatus, Sandbox, UnknownSettings,
};
use tempfile::TempDir;

const OPTIONS: ChainOptions = ChainOptions {
    max_event_size: 16 << 20,
    unknown_settings: UnknownSettings::Refuse,
};

/// A sandbox with directories of its own.
struct TestSandbox {
    dir: TempDir,
    sandbox: Sandbox,
}

impl TestSandbox {
    fn empty() -> Self {
        Self::open(tempfile::tempdir().unwrap())
    }

    /// With an edition of `rogue` as the plugin `p`, under limits given as TOML.
    fn with(edition: &str, limits: &str) -> Self {
        let fixture = Self::empty();
        fixture.install("p", &rogue(edition));
        fixture.limit(limits);
        fixture
    }

    fn open(dir: TempDir) -> Self {
        let sandbox = Sandbox::new(Options {
            plugins_dir: dir.path().join("plugins"),
            state_dir: Some(dir.path().join("state")),
            ..Options::default()
        });
        let sandbox = sandbox.unwrap();
        Self { dir, sandbox }
    }

    fn restart(self) -> Self {
        Self::open(self.dir)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn install(&self, name: &str, file: &[u8]) {
        install(&self.path("plugins"), name, file);
    }

    fn limit(&self, limits: &str) {
        let limits = toml::from_str(limits).unwrap();
        self.sandbox.set_limits([("p".into(), limits)].into());
    }

    fn build(&self, steps: &[Interceptor]) -> Result<Chain, ChainError> {
        self.sandbox.chain("source", steps, OPTIONS)
    }

    /// A chain of `p` alone.
    fn chain(&self) -> Chain {
        self.build(&[step("p", &[])]).unwrap()
    }

    fn status(&self) -> PluginStatus {
        self.sandbox.plugins().remove(0)
    }
}

fn step(plugin: &str, settings: &[(&str, &str)]) -> Interceptor {
    let settings = settings.iter().map(|&(k, v)| (k.into(), v.into()));
    Interceptor {
        plugin: plugin.into(),
        settings: settings.collect(),
    }
}

/// Events with the headers `a=1` and `b=2`, whose offsets are their indexes.
fn batch(bodies: &[impl AsRef<str>]) -> Batch {
    let mut batch = Batch::new();
    let stream = batch.stream("stream");
    for (offset, body) in (0..).zip(bodies) {
        batch.add_header("a", "1");
        batch.add_header("b", "2");
        batch.push(Origin { stream, offset }, body.as_ref().as_bytes());
    }
    batch
}

#[derive(Debug)]
struct Ran {
    output: Batch,
    bodies: Vec<String>,
    letters: Vec<Letter>,
    dropped: u64,
}

impl Ran {
    fn letter_offsets(&self) -> Vec<u64> {
        self.letters.iter().map(|letter| letter.offset).collect()
    }
}

/// Runs a batch, and checks that every event is accounted for.
fn offer(chain: &mut Chain, bodies: &[impl AsRef<str>]) -> Result<Ran, Paused> {
    let input = batch(bodies);
    let result = chain.run(&input, None)?;
    let output = result.batch.unwrap_or(input);
    assert_eq!(
        bodies.len() as u64 + result.added,
        (output.len() + result.letters.len()) as u64 + result.dropped
    );
    let text = |body: &[u8]| String::from_utf8_lossy(body).into_owned();
    Ok(Ran {
        bodies: output.iter().map(|event| text(event.body())).collect(),
        output,
        letters: result.letters,
        dropped: result.dropped,
    })
}

#[track_caller]
fn run(chain: &mut Chain, bodies: &[impl AsRef<str>]) -> Ran {
    offer(chain, bodies).unwrap()
}

#[track_caller]
fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "no {part:?} in: {text}");
    }
}

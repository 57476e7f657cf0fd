//! An agent that passes a tailed file through the plugin `p`, which is an edition of `rogue`.
//! What `rogue` does on request is in `plugins/testing/rogue`.

use flumewasm_harness::pipeline::{ONCE, RUN};
use flumewasm_harness::plugins::{install, rogue};
use flumewasm_harness::{Finished, Process, Scratch};
use serde_json::Value;

const CONFIG: &str = r#"[sources.in]
type = "taildir"
paths = ["in.log"]
poll-interval = "50ms"
channels = ["spool"]
max-event-size = "64KiB"

[[sources.in.interceptors]]
plugin = "p"

[channels.spool]
type = "file"

[sinks.out]
type = "file-roll"
channel = "spool"
directory = "out"

[plugins.p]
"#;

pub struct RogueAgent {
    pub scratch: Scratch,
}

impl RogueAgent {
    /// `limits` are the keys of `[plugins.p]`.
    pub fn new(edition: &str, limits: &str) -> Self {
        let scratch = Scratch::new();
        let agent = Self { scratch };
        agent.scratch.write("in.log", "");
        agent.limit(limits);
        agent.install(&rogue(edition));
        agent
    }

    pub fn limit(&self, limits: &str) {
        self.scratch.write("agent.toml", [CONFIG, limits].concat());
    }

    /// Replaces one part of the configuration.
    pub fn configure(&self, old: &str, new: &str) {
        assert!(CONFIG.contains(old));
        self.scratch.write("agent.toml", CONFIG.replace(old, new));
    }

    pub fn install(&self, file: &[u8]) {
        install(&self.scratch.path("plugins"), "p", file);
    }

    pub fn append(&self, lines: &[impl AsRef<str>]) {
        let ended = lines.iter().flat_map(|line| [line.as_ref(), "\n"]);
        self.scratch.append("in.log", String::from_iter(ended));
    }

    /// Runs the agent over `lines`, to its end.
    #[track_caller]
    pub fn once(&self, lines: &[impl AsRef<str>]) -> Finished {
        self.append(lines);
        self.scratch.run(ONCE).succeeds()
    }

    #[track_caller]
    pub fn start(&self) -> Process {
        self.scratch.start(RUN)
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Finished {
        self.scratch.run(args)
    }

    /// Appends `lines`, and waits until the running agent has stored them.
    #[track_caller]
    pub fn feed(&self, process: &mut Process, lines: &[impl AsRef<str>]) {
        let total = self.received() + lines.len() as u64;
        self.append(lines);
        process.wait_until("the lines are read", || self.received() == total);
    }

    /// Installs another edition in the running agent.
    #[track_caller]
    pub fn swap(&self, edition: &str) {
        self.install(&rogue(edition));
        self.run(&["reload"]).succeeds();
        assert_eq!(self.plugin()["version"].as_str(), edition.split(' ').next());
    }

    /// How many events the running agent's source has stored or disposed of.
    #[track_caller]
    pub fn received(&self) -> u64 {
        let received = self.scratch.status()["sources"][0]["received"].as_u64();
        received.unwrap()
    }

    #[track_caller]
    pub fn plugin(&self) -> Value {
        self.scratch.json(&["plugin", "list"]).remove(0)
    }

    #[track_caller]
    pub fn letters(&self) -> Vec<Value> {
        self.scratch.json(&["dead-letters", "list"])
    }

    #[track_caller]
    pub fn letter_bodies(&self) -> Vec<String> {
        let body = |letter: &Value| letter["body"].as_str().unwrap().to_owned();
        self.letters().iter().map(body).collect()
    }

    /// Stops the agent, publishes whatever it left in the channel, and returns all the output.
    #[track_caller]
    pub fn finish(&self, mut process: Process) -> Vec<String> {
        process.stop();
        self.run(ONCE).succeeds();
        self.output()
    }

    #[track_caller]
    pub fn output(&self) -> Vec<String> {
        self.scratch.lines("out")
    }
}

#[track_caller]
pub fn assert_mentions(text: &Value, parts: &[&str]) {
    let text = text.as_str().unwrap_or_else(|| panic!("not text: {text}"));
    for part in parts {
        assert!(text.contains(part), "no {part:?} in: {text}");
    }
}

//! An agent made of the source under test, a file channel, and files in `out`.

use std::ops::Deref;

use flumewasm_harness::pipeline::{ONCE, RUN, file_sink};
use flumewasm_harness::{Process, Scratch};

/// The agent's working directory.
pub struct Site(Scratch);

impl Deref for Site {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Site {
    pub fn new(source: &str) -> Self {
        Self::with_channel(source, "type = 'file'")
    }

    pub fn with_channel(source: &str, channel: &str) -> Self {
        let site = Self(Scratch::new());
        site.configure(source, channel);
        site
    }

    pub fn configure(&self, source: &str, channel: &str) {
        let sink = file_sink("files", "spool", "out") + "format = 'header-and-text'";
        let source = format!("[sources.input]\nchannels = ['spool']\n{source}");
        self.write(
            "agent.toml",
            format!("{source}\n[channels.spool]\n{channel}\n{sink}"),
        );
    }

    pub fn agent(&self) -> Process {
        self.start(RUN)
    }

    /// Each published event: its body, after `{name=value, …} ` if it has headers.
    pub fn events(&self) -> Vec<String> {
        let mut events: Vec<String> = Vec::new();
        for line in self.lines("out") {
            match events.last_mut() {
                Some(event) if !line.starts_with('{') => event.extend(["\n", &line]),
                _ => events.push(line.strip_prefix("{} ").unwrap_or(&line).into()),
            }
        }
        events
    }

    pub fn sorted_events(&self) -> Vec<String> {
        let mut events = self.events();
        events.sort();
        events
    }

    /// The events that one more run with `--once` adds.
    #[track_caller]
    pub fn once(&self) -> Vec<String> {
        let seen = self.events().len();
        self.run(ONCE).succeeds();
        self.events().split_off(seen)
    }

    /// All events, once there are at least `count`.
    #[track_caller]
    pub fn await_events(&self, agent: &mut Process, count: usize) -> Vec<String> {
        let landed = || self.events().len() >= count;
        agent.wait_until(&format!("{count} events have landed"), landed);
        self.events()
    }

    pub fn rename(&self, from: &str, to: &str) {
        std::fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// The only dead letter, which must give this reason.
    #[track_caller]
    pub fn letter(&self, reason: &str) -> serde_json::Value {
        let mut letters = self.json(&["dead-letters", "list"]);
        assert_eq!(letters.len(), 1);
        let given = letters[0]["reason"].as_str().unwrap();
        assert!(given.contains(reason), "{given}");
        letters.remove(0)
    }
}

pub fn text(lines: &[String]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

pub const NOTHING: [&str; 0] = [];

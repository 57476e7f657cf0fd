//! The direct channel into files.

use std::fs;
use std::ops::Range;

use flumewasm_harness::kafka::Record;
use flumewasm_harness::plugins::{STEP, install, rogue};
use flumewasm_harness::s3::{self, S3};
use flumewasm_harness::{Process, Scratch, TIMEOUT};

use crate::audit::{Audit, event};
use crate::feeder::Feeder;
use crate::fleet::{self, Fleet, TABLES, letters_on_shelf};
use crate::link::{Link, State};
use crate::servers::Servers;

const BRIEF_SESSION: &str = "'session.timeout.ms' = '2000', 'heartbeat.interval.ms' = '100'";

const ONCE: &[&str] = &["run", "agent.toml", "--once"];

fn source(name: &str, broker: &str, properties: &str) -> String {
    format!(
        "[sources.in]
        type = 'kafka'
        brokers = ['{broker}']
        topics = ['{name}']
        group = '{name}'
        properties = {{ {properties} }}
        channels = ['c']"
    )
}

#[test]
fn three_agents_with_no_disk_land_each_event_once_in_files_through_every_fault() {
    let servers = Servers::enter("fleet");
    let directory = servers.directory();
    let configuration = |broker: &str, properties: &str| {
        format!(
            "{}
            interceptors = {}
            [channels.c]
            type = 'direct'
            [sinks.out]
            type = 'files'
            channel = 'c'
            path = '{}{directory}/%{{table}}'
            roll.interval = '400ms'",
            source(servers.name, broker, properties),
            fleet::interceptors(),
            servers.hdfs.url
        )
    };
    let feeder = Feeder::slowly(&servers.kafka.address, servers.name, |event| event.into());
    let sent = Fleet::run(&servers, &configuration, 18, || feeder.finish());

    let (copy, mut lines) = (Scratch::new(), Vec::new());
    for table in TABLES.map(|table| format!("{directory}/{table}")) {
        let files = servers.hdfs.list(&table);
        assert_eq!(files.iter().find(|file| !file.is_published()), None);
        lines.extend(servers.hdfs.lines(&table));
    }
    servers
        .hdfs
        .fetch(&format!("{directory}/_flumewasm"), &copy.path("shelf"));
    lines.extend(letters_on_shelf(&copy, "shelf"));
    assert_eq!(
        Audit::of(&lines, sent),
        Audit::default(),
        "of {sent} events"
    );
    assert_eq!(servers.kafka.committed(servers.name), sent);
}

/// Agents that land a topic in the local directory `out`, by partition.
struct Local {
    servers: Servers,
    shared: Scratch,
}

impl Local {
    fn new(name: &'static str) -> Self {
        Self {
            servers: Servers::enter(name),
            shared: Scratch::new(),
        }
    }

    fn produce(&self, numbers: Range<u64>) {
        let record = |number| Record::new(event(number)).on((number % 6) as i32);
        (self.servers.kafka).produce(self.servers.name, numbers.map(record));
    }

    /// An agent's working directory. `more` follows the keys of its sink.
    fn agent(&self, broker: &str, more: &str) -> Scratch {
        let home = Scratch::new();
        install(&home.path("plugins"), "step", &rogue("v1 77,=reject"));
        let configuration = format!(
            "{}
            interceptors = [{STEP}]
            [channels.c]
            type = 'direct'
            [sinks.out]
            type = 'files'
            channel = 'c'
            path = 'file://{}/p%{{partition}}'
            {more}",
            source(self.servers.name, broker, BRIEF_SESSION),
            self.shared.path("out").display()
        );
        home.write("agent.toml", configuration);
        home
    }

    fn heir(&self, more: &str) -> Scratch {
        self.agent(&self.servers.kafka.address, more)
    }

    /// Kills an agent that has decided an intent, and has not heard so.
    fn die_deciding(&self) {
        let link = Link::to(&self.servers.kafka.address);
        let home = self.agent(&link.address, "roll.interval = '1s'");
        let _killed: Process = home.spawn(&mut home.command(&["run", "agent.toml"]));
        assert!(link.await_decision(State::Stalled, TIMEOUT));
        self.await_decided();
        assert_eq!(
            self.lines(),
            [""; 0],
            "nothing is published before the answer"
        );
    }

    fn await_decided(&self) {
        flumewasm_harness::eventually("the intent is decided", || {
            let mut offsets = self.servers.kafka.offsets(self.servers.name).into_values();
            offsets.any(|it| it.metadata.contains("intent"))
        });
    }

    fn lines(&self) -> Vec<String> {
        let partitions = (0..6).map(|partition| self.shared.lines(format!("out/p{partition}")));
        partitions.flatten().collect()
    }

    fn audit(&self, sent: u64) -> Audit {
        let mut lines = self.lines();
        let hidden = self.shared.files("out").len() - self.shared.published("out").len();
        assert_eq!(hidden, 0);
        lines.extend(letters_on_shelf(&self.shared, "out/_flumewasm"));
        Audit::of(&lines, sent)
    }
}

#[test]
fn an_heir_finishes_a_decided_intent_without_reading_it_again_and_a_file_channel_will_not_pass_it()
{
    let local = Local::new("inherited");
    local.produce(0..3000);
    local.die_deciding();

    let other = local.heir("");
    let text = fs::read_to_string(other.path("agent.toml")).unwrap();
    other.write("agent.toml", text.replace("'direct'", "'file'"));
    let mut waiting = other.start(&["run", "agent.toml"]);
    waiting.wait_for_log("left a commit of it unfinished");
    waiting.stop();

    let run = local.heir("").run(&[ONCE, &["--json"]].concat());
    let source = &run.succeeds().json_lines()[0]["sources"][0];
    assert_eq!(source["counters"]["intents_inherited"], 1);
    assert!(source["received"].as_u64() < Some(3000));
    assert_eq!(local.audit(3000), Audit::default());
}

#[test]
fn on_s3_an_heir_completes_the_decided_uploads_and_aborts_the_others() {
    let (local, s3) = (Local::new("uploaded"), S3::shared());
    let (bucket, link) = (s3.bucket(), Link::to(&local.servers.kafka.address));
    let agent = |roll: &str| {
        let endpoint = s3::settings(&s3.endpoint());
        let home = local.agent(
            &link.address,
            &format!("s3 = {endpoint}\nroll = {{ {roll} }}"),
        );
        let text = fs::read_to_string(home.path("agent.toml")).unwrap();
        let directory = format!("file://{}", local.shared.dir().display());
        home.write(
            "agent.toml",
            text.replace(&directory, &format!("s3://{bucket}")),
        );
        home
    };
    local.produce(0..600);
    let decider = agent("interval = '1s'");
    let mut process = decider.spawn(&mut decider.command(&["run", "agent.toml"]));
    assert!(link.await_decision(State::Stalled, TIMEOUT));
    local.await_decided();
    process.kill();
    link.set(State::Up);
    assert_eq!(s3.uploads(&bucket).len(), 6);

    // This one dies with files that are closed, and wait for their commit.
    let writer = agent("interval = '1h', count = 50");
    let mut process = writer.start(&["run", "agent.toml"]);
    process.wait_for_log("has finished");
    local.produce(600..1200);
    process.wait_until("it uploads", || !s3.uploads(&bucket).is_empty());
    process.kill();

    agent("").run(ONCE).succeeds();
    assert_eq!(s3.uploads(&bucket), [""; 0]);
    s3.download(&format!("{bucket}/out"), &local.shared.path("out"));
    assert_eq!(local.audit(1200), Audit::default());
}

#[test]
fn a_sealed_file_that_is_removed_loses_nothing_and_what_doubles_is_counted() {
    let local = Local::new("tampered");
    local.produce(0..600);
    local.die_deciding();
    let mut files = local.shared.files("out").into_iter();
    fs::remove_file(files.find(|it| it.extension().unwrap() == "tmp").unwrap()).unwrap();

    let run = local.heir("").run(&[ONCE, &["--json"]].concat());
    let summary = run.succeeds().says("may double").json_lines().remove(0);
    let counted = summary["sources"][0]["counters"]["possibly_doubled"].as_u64();
    let audit = local.audit(600);
    assert_eq!((audit.lost, audit.torn), (0, 0));
    assert!(Some(audit.doubled) <= counted, "{audit:?}");
}

#[test]
fn dead_letters_of_plugins_and_sinks_go_to_their_channel_in_the_same_commit() {
    let local = Local::new("lettered");
    local.produce(0..3000);
    // No file can have a path through this one.
    local.shared.write("out/p3", "");
    let letters = format!(
        "[dead-letters]
        channel = 'rejects'
        [channels.rejects]
        type = 'direct'
        [sinks.rejects]
        type = 'files'
        channel = 'rejects'
        path = 'file://{}/%{{stage}}'",
        local.shared.path("rejects").display()
    );
    let agent = local.heir(&letters);
    agent.run(ONCE).succeeds();
    // The data directory is as good as none, and so is a second run.
    fs::remove_dir_all(agent.path("flumewasm-data/agent/channels")).unwrap();
    agent.run(ONCE).succeeds().says("0 received");
    let listed = agent.run(&["dead-letters", "list"]).succeeds();
    listed.says("they go to channel `rejects`");

    let mut lines = local.lines();
    for (stage, reason) in [("plugin", "not wanted"), ("sink", "p3")] {
        let letters = local.shared.lines(format!("rejects/{stage}"));
        assert!(!letters.is_empty());
        for letter in letters {
            let letter: serde_json::Value = serde_json::from_str(&letter).unwrap();
            assert!(
                letter["reason"].as_str().unwrap().contains(reason),
                "{letter}"
            );
            lines.push(letter["body"].as_str().unwrap().to_owned());
        }
    }
    assert_eq!(Audit::of(&lines, 3000), Audit::default());
}

#[test]
fn a_directory_that_cannot_be_written_holds_the_commit_and_is_named() {
    let local = Local::new("stalled");
    local.produce(0..600);
    // A link to a volume that is not mounted.
    fs::create_dir(local.shared.path("out")).unwrap();
    std::os::unix::fs::symlink(local.shared.path("volume"), local.shared.path("out/p2")).unwrap();
    let agent = local.heir("roll.interval = '200ms'");
    let mut process = agent.start(&["run", "agent.toml"]);
    let is_named = || {
        agent.status()["stuck"]
            .as_str()
            .is_some_and(|it| it.contains("out/p2"))
    };
    process.wait_until("the directory is named", is_named);
    let offsets = local.servers.kafka.offsets("stalled");
    assert_eq!(offsets["stalled/2"].offset, 0);

    fs::create_dir(local.shared.path("volume")).unwrap();
    local.servers.await_committed(600);
    let channel = || agent.status()["channels"][0].take();
    process.wait_until("it has counted", || channel()["waiting"] == 0);
    let [queued, delivered, again] =
        ["queued", "delivered", "read_again"].map(|it| channel()[it].as_u64().unwrap());
    assert_eq!(
        (&channel()["type"], queued),
        (&"direct".into(), delivered + again)
    );
    process.stop();
    let mut lines = local.lines();
    lines.extend(letters_on_shelf(&local.shared, "out/_flumewasm"));
    assert_eq!(Audit::of(&lines, 600), Audit::default());
}

#[test]
fn a_reload_restarts_a_sink_with_its_source_and_a_backlog_keeps_a_channel_from_becoming_direct() {
    let local = Local::new("reloaded");
    let agent = local.heir("roll.interval = '1h'");
    let direct = fs::read_to_string(agent.path("agent.toml")).unwrap();
    agent.write("agent.toml", direct.replace("'direct'", "'file'"));
    let mut process = agent.start(&["run", "agent.toml"]);
    local.produce(0..600);
    local.servers.await_committed(600);
    process.kill();
    agent.write("agent.toml", &direct);
    agent
        .run(ONCE)
        .exits(1)
        .says("cannot become direct while events wait");

    agent.write("agent.toml", direct.replace("'direct'", "'file'"));
    let mut process = agent.start(&["run", "agent.toml"]);
    process.wait_for_log("source `in` reads");
    for (round, configuration) in [(1, direct.clone()), (2, direct.replace("1h", "2h"))] {
        agent.write("agent.toml", configuration);
        agent
            .run(&["reload"])
            .succeeds()
            .says("source `in`: restarted");
        assert_eq!(local.servers.kafka.committed("reloaded"), round * 600);
        local.produce(round * 600..(round + 1) * 600);
        let has_read = || agent.status()["sources"][0]["received"] == round * 600;
        process.wait_until("it has read them", has_read);
    }
    process.stop();
    // Those of the file channel's time are in the data directory.
    let stored = agent.json(&["dead-letters", "list"]).len() as u64;
    let listed = agent.run(&["dead-letters", "list"]).succeeds();
    listed.says("_flumewasm/dead-letters").says("sink `out`");
    let audit = local.audit(1800);
    assert_eq!((audit.lost, audit.doubled), (stored, 0));
}

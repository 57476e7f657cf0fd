//! Keeping, showing, replaying and purging what could not be processed.

use flumewasm_harness::Scratch;
use flumewasm_harness::pipeline::{ONCE, RUN, config, numbered};
use flumewasm_harness::plugins::{install, rogue};

const LIST: &[&str] = &["dead-letters", "list"];
const REPLAY: &[&str] = &["dead-letters", "replay"];

fn with_rules(rules: &str) -> String {
    config(
        &format!(r#"interceptors = [{{ plugin = "rogue", settings = {{ rules = "{rules}" }} }}]"#),
        "",
        "",
    )
}

/// `bad 1` and `bad 2` are dead letters of the plugin, and `good` has landed.
fn with_two_letters() -> Scratch {
    let scratch = Scratch::new();
    install(&scratch.path("plugins"), "rogue", &rogue("v1"));
    scratch.write("agent.toml", with_rules("bad=reject"));
    scratch.write("in.log", "bad 1\ngood\nbad 2\n");
    scratch
        .run(ONCE)
        .succeeds()
        .says("3 received, 2 dead-lettered, 1 queued");
    scratch
}

#[test]
fn a_letter_has_the_original_its_position_the_plugins_hash_and_the_reason() {
    let scratch = with_two_letters();
    let letter = scratch.json(LIST).remove(1);
    assert_eq!(letter["body"], "bad 2");
    assert!(letter["stream"].as_str().unwrap().ends_with("in.log"));
    assert_eq!(letter["offset"], 11);
    assert_eq!(letter["stage"], "plugin");
    assert_eq!(letter["plugin_hash"].as_str().unwrap().len(), 64);
    assert_eq!(letter["reason"], "not wanted");

    let id = letter["id"].as_str().unwrap();
    scratch
        .run(&["dead-letters", "show", id])
        .succeeds()
        .says("not wanted");
    assert_eq!(
        scratch.run(&["dead-letters", "show", "--body"]).stdout,
        "bad 1\nbad 2\n"
    );
    scratch
        .run(&["dead-letters", "show", "spool:0x"])
        .exits(1)
        .says("there is no dead letter");
}

#[test]
fn a_stage_that_does_not_exist_is_refused_and_one_without_letters_is_not() {
    let scratch = with_two_letters();
    for command in ["list", "show", "replay", "purge"] {
        let run = |stage| scratch.run(&["dead-letters", command, "--stage", stage]);
        run("rouge").exits(2).says("plugin rogue, sink files");
        run("sink rogue").exits(2);
        run("files").succeeds();
    }
    assert_eq!(scratch.json(LIST).len(), 2);
}

/// Thirty lines are rejected by the plugin, and one by the sink.
fn with_many_letters() -> Scratch {
    let scratch = Scratch::new();
    install(&scratch.path("plugins"), "rogue", &rogue("v1"));
    let config = with_rules("line=reject").replace("file://out", "file://out/%Y");
    scratch.write("agent.toml", config);
    scratch.feed(0..30);
    scratch.append("in.log", "timeless\n");
    scratch.run(ONCE).succeeds();
    scratch
}

#[test]
fn a_list_begins_with_a_summary_and_shows_only_the_latest_letters() {
    let scratch = with_many_letters();
    let list = |more: &[&str]| scratch.run(&[LIST, more].concat()).succeeds().stdout;
    let listed = list(&[]);
    let lines = Vec::from_iter(listed.lines());
    let words = |line: usize| Vec::from_iter(lines[line].split_whitespace().take(3)).join(" ");
    assert_eq!(
        [0, 1, 2].map(words),
        ["COUNT STAGE LATEST", "30 plugin rogue", "1 sink files"]
    );
    assert!(lines[1].ends_with("not wanted"), "{listed}");
    assert_eq!(
        lines[4],
        "the latest 20 of 31 dead letters; `--limit 0` lists all"
    );
    let ids = Vec::from_iter(lines[5..].iter().map(|it| it.split(' ').next().unwrap()));
    let all = scratch.json(LIST);
    assert_eq!(
        ids,
        Vec::from_iter(all[11..].iter().map(|it| it["id"].as_str().unwrap()))
    );

    assert_eq!(list(&["--limit", "0"]).lines().count(), 5 + 31);
    assert_eq!(list(&["--summary"]).lines().count(), 3);
    assert_eq!(scratch.json(&[LIST, &["-n", "2"]].concat()), all[29..]);
    assert_eq!(
        scratch.json(&[LIST, &["--summary"]].concat())[0]["count"],
        30
    );
}

#[test]
fn letters_are_chosen_by_time_stream_and_text() {
    let scratch = with_many_letters();
    let file = scratch.path("in.log");
    let (file, directory) = (file.to_str().unwrap(), scratch.dir().to_str().unwrap());
    for (filter, expected) in [
        (&["--from", "1h ago", "--until", "now"][..], 31),
        (&["--from", "now"], 0),
        (&["--until", "yesterday"], 0),
        (&["--stream", file], 31),
        (&["--stream", "in.log"], 31),
        (&["--stage", "sink files"], 1),
        (&["--stream", directory], 31),
        (&["--stream", &file[..file.len() - 1]], 0),
        (&["--text", "0000002"], 11),
        (&["--text", "0000002", "--stage", "files"], 0),
        (&["--header", "topic=orders"], 0),
    ] {
        assert_eq!(
            scratch.json(&[LIST, filter].concat()).len(),
            expected,
            "{filter:?}"
        );
    }
    let purge = |filter: &[&str]| scratch.run(&[&["dead-letters", "purge"], filter].concat());
    purge(&["--from", "noon"])
        .exits(2)
        .says("--from: `noon` is not a time");
    purge(&["--from", "today", "--until", "yesterday"]).exits(2);
    purge(&["--text", "timeless"])
        .succeeds()
        .says("purged 1 dead letter");
    assert_eq!(scratch.json(LIST).len(), 30);
}

#[test]
fn a_replay_goes_once_through_the_present_chain() {
    let scratch = with_two_letters();
    scratch.write("agent.toml", with_rules("2=reject bad=mark"));
    let mut agent = scratch.start(RUN);
    scratch
        .run(REPLAY)
        .succeeds()
        .says("replayed 2 dead letters, of which 1 failed again");
    agent.wait_until("it has landed", || scratch.lines("out").len() == 2);
    agent.kill();

    scratch.run(ONCE).succeeds();
    assert_eq!(scratch.lines("out"), ["good", "bad 1 v1"]);
    assert_eq!(
        scratch.run(&["dead-letters", "show", "--body"]).stdout,
        "bad 2\n"
    );
}

#[test]
fn a_replay_for_a_stopped_agent_happens_at_its_next_start_only() {
    let scratch = with_two_letters();
    scratch.write("agent.toml", with_rules(""));
    scratch
        .run(REPLAY)
        .succeeds()
        .says("2 dead letters will be replayed");
    for _ in 0..2 {
        scratch.run(ONCE).succeeds();
        assert_eq!(scratch.lines("out"), ["good", "bad 1", "bad 2"]);
    }
    assert!(scratch.json(LIST).is_empty());
}

#[test]
fn what_a_sink_refused_returns_to_it_through_a_repairing_plugin() {
    let scratch = Scratch::new();
    scratch.write(
        "agent.toml",
        config("", "", "").replace("file://out", "file://out/%Y"),
    );
    scratch.write("in.log", "timeless\n");
    let mut agent = scratch.start(RUN);
    agent.wait_until("it is refused", || scratch.json(LIST).len() == 1);
    assert_eq!(scratch.json(LIST)[0]["stage"], "sink");

    let repair = [
        "--plugin",
        "static",
        "--set",
        "key=timestamp",
        "--set",
        "value=1704067200000",
    ];
    scratch.run(&[REPLAY, &repair].concat()).succeeds();
    agent.stop();
    assert_eq!(scratch.lines("out/2024"), ["timeless"]);
    assert!(scratch.json(LIST).is_empty());
}

#[test]
fn a_purge_takes_only_what_is_named() {
    let scratch = with_two_letters();
    scratch
        .run(&["dead-letters", "purge"])
        .exits(2)
        .says("--all");
    let first = scratch.json(LIST).remove(0);
    scratch
        .run(&["dead-letters", "purge", first["id"].as_str().unwrap()])
        .succeeds()
        .says("purged 1");
    scratch.run(ONCE).succeeds();
    assert_eq!(
        scratch.run(&["dead-letters", "show", "--body"]).stdout,
        "bad 2\n"
    );
}

#[test]
fn a_full_store_holds_the_source_back_until_it_is_purged() {
    let scratch = with_two_letters();
    scratch.append("agent.toml", "[dead-letters]\nmax-size = 10\n");
    scratch.append("in.log", "later\n");
    let mut agent = scratch.start(RUN);
    agent.wait_for_log("the dead letters have reached their `max-size`");
    assert_eq!(scratch.json(LIST).len(), 2);
    assert_eq!(scratch.lines("out"), ["good"]);

    scratch.run(&["dead-letters", "purge", "--all"]).succeeds();
    agent.wait_until("the source goes on", || {
        scratch.lines("out") == ["good", "later"]
    });
}

#[test]
fn an_event_that_headers_make_too_large_is_kept_whole() {
    let scratch = Scratch::new();
    scratch.write(
        "agent.toml",
        config("max-event-size = 1024\nfile-header = \"file\"", "", ""),
    );
    let large = "x".repeat(1020);
    scratch.write("in.log", format!("before\n{large}\nafter\n"));
    scratch.run(ONCE).succeeds();

    assert_eq!(scratch.lines("out"), ["before", "after"]);
    let letter = scratch.json(LIST).remove(0);
    assert_eq!(letter["body"], large);
    assert!(
        letter["reason"]
            .as_str()
            .unwrap()
            .contains("`max-event-size` is 1024")
    );
}

#[test]
fn a_letter_cannot_drive_the_terminal_and_keeps_its_exact_bytes() {
    let scratch = Scratch::new();
    let source =
        r#"interceptors = [{ plugin = "json-filter", settings = { invalid = "reject" } }]"#;
    scratch.write("agent.toml", config(source, "", ""));
    scratch.write("in.log", b"\x1b[2J\xff\n");
    scratch.run(ONCE).succeeds();

    assert!(
        !scratch
            .run(&["dead-letters", "show"])
            .says(r"\u{1b}[2J")
            .stdout
            .contains('\x1b')
    );
    assert_eq!(scratch.json(LIST)[0]["body_base64"], "G1sySv8=");
}

#[test]
fn once_ends_at_a_full_store_instead_of_waiting_for_a_purge() {
    let scratch = with_two_letters();
    scratch.append("agent.toml", "[dead-letters]\nmax-size = 10\n");
    scratch.append("in.log", "later\n");
    scratch
        .run(ONCE)
        .exits(2)
        .says("the dead letters have reached their `max-size`");
    scratch.run(&["dead-letters", "purge", "--all"]).succeeds();
    scratch.run(ONCE).succeeds();
    assert_eq!(scratch.lines("out"), ["good", "later"]);
}

#[test]
fn letters_whose_file_is_gone_can_still_be_purged() {
    let scratch = with_two_letters();
    std::fs::remove_file(
        scratch.path("flumewasm-data/agent/channels/spool/letters-000000000000.v1"),
    )
    .unwrap();
    scratch
        .run(&["dead-letters", "purge", "--all"])
        .succeeds()
        .says("purged 2");
    assert_eq!(scratch.json(ONCE)[0]["dead_letters"]["count"], 0);
}

/// The channel holds `timeless` events that its sink must reject, and then one that it can write.
/// The dead letters have room for 64 KiB.
fn with_a_backlog_to_reject(timeless: u32) -> Scratch {
    let scratch = Scratch::new();
    let source = r#"interceptors = [
        { plugin = "regex_extractor", settings = { regex = '^at (\d+)', "serializers" = "t", "serializers.t.name" = "timestamp" } },
    ]"#;
    let config = config(source, "", "").replace("file://out", "file://out/%Y");
    scratch.write("agent.toml", config + "[dead-letters]\nmax-size = 65536\n");
    scratch.feed(0..timeless);
    scratch.append("in.log", "at 1718000000000\n");
    scratch.block("out");
    let mut agent = scratch.start(RUN);
    agent.wait_until("the channel holds them all", || {
        scratch.status()["channels"][0]["waiting"] == timeless + 1
    });
    agent.stop();
    scratch.unblock("out");
    scratch
}

#[test]
fn a_sink_waits_at_a_full_store_says_so_and_loses_nothing_through_a_stop() {
    const FULL: &str = "the dead letters have reached their `max-size`";
    let scratch = with_a_backlog_to_reject(1000);
    let mut agent = scratch.start(RUN);
    agent.wait_for_log(FULL);
    let status = scratch.status();
    let stuck = status["stuck"].as_str().unwrap();
    assert!(
        stuck.starts_with("sink `files`") && stuck.contains(FULL),
        "{stuck}"
    );
    let bytes = status["dead_letters"]["bytes"].as_u64().unwrap();
    assert!((65536..65536 + 1024).contains(&bytes), "{bytes}");
    agent.stop();

    scratch.run(ONCE).exits(2).says(FULL);

    let mut agent = scratch.start(RUN);
    let mut rejected = Vec::new();
    while rejected.len() < 1000 {
        agent.wait_until("there are letters", || !scratch.json(LIST).is_empty());
        let letters = scratch.json(LIST);
        let text = |key| letters.iter().map(move |it| it[key].as_str().unwrap());
        rejected.extend(text("body").map(String::from));
        let purge = ["dead-letters", "purge"].into_iter().chain(text("id"));
        scratch.run(&Vec::from_iter(purge)).succeeds();
    }
    agent.wait_until("the sink goes on", || {
        scratch.lines("out/2024") == ["at 1718000000000"] && scratch.status()["stuck"].is_null()
    });
    rejected.sort();
    assert_eq!(rejected, numbered(0..1000));
}

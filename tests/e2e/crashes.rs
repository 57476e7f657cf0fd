//! `kill -9`, damage to the data directory, and the tools for looking into it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use flumewasm_harness::Scratch;
use flumewasm_harness::agent::binary;
use flumewasm_harness::pipeline::{ONCE, RUN, config, numbered};
use flumewasm_harness::plugins::{STEP, install, rogue};

const DATA: &str = "flumewasm-data/agent";

/// `FLUMEWASM_KILLS` makes it a long run.
#[test]
fn kill_9_at_random_moments_leaves_each_line_once_in_whole_gzip_files() {
    let kills = std::env::var("FLUMEWASM_KILLS").map_or(25, |kills| kills.parse().unwrap());
    let scratch = Scratch::new();
    let source = "batch-size = 200\ninterceptors = [{ plugin = \"static\" }]";
    let config = config(source, "max-size = \"8MiB\"", "compression = \"gzip\"");
    scratch.write(
        "agent.toml",
        config.replace("interval = ", "count = 700, interval = "),
    );

    let (mut random, mut fed) = (fastrand::Rng::with_seed(9), 0);
    for _ in 0..kills {
        // Some kills fall in the start itself, and so in recovery.
        let mut agent = match random.u8(..5) {
            0 => scratch.spawn(&mut scratch.command(RUN)),
            _ => scratch.start(RUN),
        };
        for _ in 0..random.u8(1..6) {
            scratch.feed(fed..fed + 1000);
            fed += 1000;
            std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        }
        if random.bool() {
            agent.hang_up();
        }
        agent.kill();
    }
    let published_under_fire = scratch.lines("out").len();
    scratch.run(ONCE).succeeds();

    assert!(published_under_fire > 0);
    assert!(scratch.sorted_lines("out") == numbered(0..fed));
    assert_eq!(scratch.files("out"), scratch.published("out"));
    eprintln!("{kills} kills, {fed} lines, {published_under_fire} of them published between kills");
}

/// Lines 0 to 29,999 wait in several segments, in batches of 100.
fn backlog() -> Scratch {
    let scratch = Scratch::new();
    // Headers take room in the log only if they do not compress.
    let ids =
        ["a", "b", "c"].map(|it| format!("{{ plugin = 'uuid', settings.headerName = '{it}' }}"));
    let source = format!("batch-size = 100\ninterceptors = [{}]", ids.join(", "));
    scratch.write("agent.toml", config(&source, "max-size = \"8MiB\"", ""));
    scratch.feed(0..30_000);
    scratch.block("out");
    let mut agent = scratch.start(RUN);
    agent.wait_until("all is queued", || {
        scratch.status()["channels"][0]["waiting"] == 30_000
    });
    agent.kill();
    scratch.unblock("out");
    assert!(segments(&scratch).len() >= 3);
    scratch
}

fn segments(scratch: &Scratch) -> Vec<PathBuf> {
    let mut files = scratch.files(DATA);
    files.retain(|file| {
        file.file_name()
            .unwrap()
            .to_string_lossy()
            .starts_with("segment-")
    });
    files
}

/// Runs to the end, and returns the lines that are missing, having checked that it counted them.
#[track_caller]
fn missing(scratch: &Scratch) -> Vec<String> {
    let summary = scratch.json(ONCE).remove(0);
    let (landed, mut missing) = (scratch.sorted_lines("out"), numbered(0..30_000));
    missing.retain(|line| landed.binary_search(line).is_err());
    assert_eq!(
        landed.len() + missing.len(),
        30_000,
        "some lines are doubled"
    );
    assert_eq!(summary["channels"][0]["lost"], missing.len());
    missing
}

#[test]
fn a_million_waiting_events_outlive_a_kill() {
    let scratch = Scratch::new();
    scratch.write("agent.toml", config("", "", ""));
    scratch.feed(0..1_000_000);
    scratch.block("out");
    let mut agent = scratch.start(RUN);
    agent.wait_until("all is queued", || {
        scratch.status()["channels"][0]["waiting"] == 1_000_000
    });
    agent.kill();
    scratch.unblock("out");
    fs::remove_file(scratch.path("in.log")).unwrap();
    scratch.run(ONCE).succeeds();
    assert!(scratch.sorted_lines("out") == numbered(0..1_000_000));
}

#[test]
fn inspect_verifies_and_dumps_a_backlog_without_changing_it() {
    let scratch = backlog();
    let contents = || -> Vec<_> {
        scratch
            .files(DATA)
            .into_iter()
            .map(|it| fs::read(it).ok())
            .collect()
    };
    let before = contents();

    scratch
        .run(&["channel", "inspect"])
        .succeeds()
        .says("channel spool: 30,000 waiting, 0 of them unreadable");
    let dump = scratch
        .run(&["channel", "inspect", "--dump"])
        .succeeds()
        .json_lines();
    assert!(
        dump.iter()
            .map(|event| event["body"].as_str().unwrap())
            .eq(numbered(0..30_000))
    );
    assert!(contents() == before);
}

#[test]
fn a_torn_tail_is_cut_and_its_lines_are_read_again() {
    let scratch = backlog();
    let last = segments(&scratch).pop().unwrap();
    let mut bytes = fs::read(&last).unwrap();
    let end = bytes
        .windows(13)
        .rposition(|text| text == b"line 00029999")
        .unwrap();
    bytes.truncate(end);
    fs::write(last, bytes).unwrap();
    assert_eq!(missing(&scratch), [""; 0]);
}

#[test]
fn a_flipped_byte_costs_its_batch_and_is_reported() {
    let scratch = backlog();
    let first = segments(&scratch).remove(0);
    let mut bytes = fs::read(&first).unwrap();
    let place = bytes
        .windows(13)
        .position(|text| text == b"line 00000250")
        .unwrap();
    bytes[place] ^= 1;
    fs::write(first, bytes).unwrap();

    scratch
        .run(&["channel", "inspect"])
        .exits(1)
        .says("100 of them unreadable");
    assert_eq!(missing(&scratch), numbered(200..300));
}

#[test]
fn an_agent_that_meets_damage_names_the_file_and_still_stops_when_told() {
    let scratch = backlog();
    let second = segments(&scratch).remove(1);
    fs::write(&second, "").unwrap();
    let mut agent = scratch.start(RUN);
    agent.wait_for_log(&second.file_name().unwrap().to_string_lossy());
    agent.stop();
}

#[test]
fn a_missing_segment_costs_only_its_own_events() {
    let scratch = backlog();
    let second = segments(&scratch).remove(1);
    let held = fs::read(&second)
        .unwrap()
        .windows(8)
        .filter(|text| text == b"line 000")
        .count();
    fs::remove_file(second).unwrap();
    assert!(held > 0);
    assert_eq!(missing(&scratch).len(), held);
}

#[test]
fn emptied_state_files_cost_nothing() {
    let scratch = backlog();
    for name in ["layout.json", "channels/spool/checkpoint.v1"] {
        assert!(scratch.path(DATA).join(name).exists());
        scratch.write(format!("{DATA}/{name}"), "");
    }
    assert_eq!(missing(&scratch), [""; 0]);
}

#[test]
fn a_position_is_shown_and_can_be_set_while_the_agent_is_stopped() {
    let scratch = Scratch::new();
    scratch.write("agent.toml", config("", "", ""));
    scratch.feed(0..10);
    scratch.run(ONCE).succeeds();

    let position = scratch.json(&["positions"]).remove(0);
    assert_eq!(position["offset"], 140);
    let set = [
        "positions",
        "set",
        "lines",
        position["stream"].as_str().unwrap(),
        "112",
    ];
    let mut agent = scratch.start(RUN);
    scratch.run(&set).exits(1).says("stop it before");
    agent.stop();

    scratch.run(&set).succeeds();
    scratch.run(ONCE).succeeds();
    assert_eq!(
        scratch.lines("out"),
        [numbered(0..10), numbered(8..10)].concat()
    );
}

#[test]
fn a_second_agent_is_refused_the_data_directory() {
    let scratch = Scratch::new();
    scratch.write("agent.toml", config("", "", ""));
    let _agent = scratch.start(RUN);
    scratch.run(ONCE).exits(1).says("another agent is using");
    assert_eq!(scratch.status()["stuck"], serde_json::Value::Null);
}

#[test]
fn too_few_descriptors_for_its_files_and_directories_lose_and_double_nothing() {
    let scratch = Scratch::new();
    scratch.install_step("v0");
    let source = format!("file-header = 'file'\ninterceptors = [{STEP}]");
    let config = config(&source, "", "")
        .replace("in.log", "in/*.log")
        .replace("file://out", "file://out/%{file}");
    scratch.write("agent.toml", config);
    let lines = numbered(0..1500);
    for (file, lines) in lines.chunks(10).enumerate() {
        scratch.write(format!("in/{file}.log"), lines.join("\n") + "\n");
    }

    let mut limited = Command::new("sh");
    limited
        .args(["-c", r#"ulimit -n 64 && exec "$0" run agent.toml"#])
        .arg(binary());
    let mut agent = scratch.start_command(limited.current_dir(scratch.dir()));
    scratch.swap_step(&mut agent, "v1");
    agent.wait_until("all has landed", || {
        scratch.lines("out").len() >= lines.len()
    });
    agent.kill();

    scratch.run(ONCE).succeeds();
    assert_eq!(scratch.sorted_lines("out"), lines);
}

#[test]
fn an_append_that_fails_does_not_make_a_plugin_take_its_batch_for_repeats() {
    let scratch = Scratch::new();
    install(&scratch.path("plugins"), "rogue", &rogue("v1 =dedupe"));
    let config = config(
        "batch-size = 100\ninterceptors = [{ plugin = \"rogue\" }]",
        "",
        "",
    );
    scratch.write(
        "agent.toml",
        config.replace("interval = ", "count = 500, interval = "),
    );
    scratch.feed(0..3000);

    // Every segment fails at 16 KiB.
    let script = r#"trap '' XFSZ && ulimit -f 32 && exec "$0" run agent.toml --once"#;
    let mut limited = Command::new("sh");
    limited.args(["-c", script]).arg(binary());
    scratch
        .finish(limited.current_dir(scratch.dir()))
        .succeeds();
    assert!(scratch.sorted_lines("out") == numbered(0..3000));
}

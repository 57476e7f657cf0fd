//! When a file ends.

use std::fs;

use super::{Landing, RUN, keyed, numbered, sorted};

fn lines_per_file(landing: &Landing) -> Vec<usize> {
    let count = |file| fs::read_to_string(file).unwrap().lines().count();
    landing.published("out").iter().map(count).collect()
}

#[test]
fn a_file_ends_with_the_event_that_reaches_its_count_or_size() {
    for (roll, expected) in [
        ("count = 4", &[4, 4, 2][..]),
        ("size = 25", &[3, 3, 3, 1]),
        ("size = 50, count = 9", &[5, 5]),
    ] {
        let landing = Landing::below("", &format!("roll = {{ {roll} }}"));
        landing.log(&numbered(0..10));
        landing.once();
        assert_eq!(lines_per_file(&landing), expected, "{roll}");
        assert_eq!(landing.lines("out"), numbered(0..10));
    }
}

#[test]
fn each_limit_of_time_publishes_with_no_further_event_and_makes_no_empty_file() {
    for limit in [
        "roll = { interval = '100ms' }",
        "roll = { idle = '100ms' }",
        "roll = { size = '1GiB' }\nmax-age = '100ms'",
    ] {
        let landing = Landing::below("", limit);
        let mut agent = landing.start(RUN);
        for count in 1..=2 {
            landing.log(&numbered(count - 1..count));
            landing.await_lines(&mut agent, "out", count);
        }
        agent.stop();
        assert_eq!(lines_per_file(&landing), [1, 1], "{limit}");
    }
}

#[test]
fn an_interval_ends_a_file_that_is_never_idle() {
    let landing = Landing::below("", "roll = { interval = '300ms', idle = '1h' }");
    let (mut agent, mut count) = (landing.start(RUN), 0);
    agent.wait_until("two files are published", || {
        landing.log(&numbered(count..count + 1));
        count += 1;
        landing.published("out").len() >= 2
    });
    landing.await_lines(&mut agent, "out", count);
    assert_eq!(landing.lines("out"), numbered(0..count));
}

#[test]
fn at_the_cap_on_open_files_the_least_recently_written_is_published() {
    let landing = Landing::below("%{key}", "max-open-files = 2");
    let lines = [keyed("a", 0), keyed("b", 1), keyed("a", 2), keyed("c", 3)];
    landing.log(&lines);
    let mut agent = landing.start(RUN);
    landing.await_lines(&mut agent, "out", 1);
    assert_eq!(landing.lines("out"), [keyed("b", 1)]);
    assert_eq!(landing.temporaries().len(), 2);

    agent.stop();
    assert_eq!(lines_per_file(&landing), [2, 1, 1]);
}

#[test]
fn more_directories_than_the_process_has_descriptors_all_land() {
    let landing = Landing::below("%{key}", "");
    let lines: Vec<_> = (0..400).map(|n| keyed(n % 200, n)).collect();
    landing.log(&lines);
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", r#"ulimit -n 96 && exec "$0" run agent.toml --once"#]);
    limited.arg(flumewasm_harness::agent::binary());
    let ended = landing.finish(limited.current_dir(landing.dir()));
    assert!(!ended.succeeds().stderr.contains("Too many open files"));
    assert_eq!(landing.sorted_lines("out"), sorted(lines));
}

#[test]
fn the_events_of_a_temporary_that_vanishes_are_written_again_with_a_warning() {
    let landing = Landing::below("", "roll = { count = 10 }");
    landing.log(&numbered(0..5));
    let mut agent = landing.start(RUN);
    agent.wait_until("a file is begun", || !landing.temporaries().is_empty());
    fs::remove_file(&landing.temporaries()[0]).unwrap();
    landing.log(&numbered(5..10));
    landing.await_lines(&mut agent, "out", 10);

    let sink = landing.status()["sinks"][0].take();
    assert_eq!(sink["counters"]["possibly_doubled"], 10);
    assert!(agent.stop().contains("writes 10 events again"));
    assert_eq!(landing.lines("out"), numbered(0..10));
}

#[test]
fn a_busy_sink_removes_what_a_kill_left_once_its_publications_are_done() {
    let landing = Landing::below("%{key}", "roll = { count = 2 }");
    let line = |key: &str| [format!(r#"{{"key":"{key}"}}"#)];
    let mut agent = landing.start(RUN);
    landing.log(&[line("a"), line("b")].concat());
    agent.wait_until("both are begun", || landing.temporaries().len() == 2);
    let (stuck, stray) = (
        landing.files("out/a").remove(0),
        landing.files("out/b").remove(0),
    );
    // A link to itself cannot be looked at, so the file's publication waits.
    fs::rename(&stuck, landing.path("aside")).unwrap();
    std::os::unix::fs::symlink(&stuck, &stuck).unwrap();
    landing.log(&line("a"));
    agent.wait_for_log("symbolic links");
    agent.kill();

    let mut agent = landing.start(RUN);
    agent.wait_until("it is at work", || landing.files("out/b").len() == 2);
    fs::rename(landing.path("aside"), &stuck).unwrap();
    agent.wait_until("the stray file is gone", || !stray.exists());
    agent.stop();
    assert_eq!(
        landing.sorted_lines("out"),
        ["a", "a", "b"].map(line).concat()
    );
}

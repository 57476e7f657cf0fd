use flumewasm_config::model::files::Multiline;
use flumewasm_config::model::{Size, Span};
use flumewasm_event::testing::Recorder;

use super::*;
use crate::testing::{self, once, until};

fn shell(script: &str, change: impl FnOnce(&mut ExecSource)) -> Exec {
    let mut settings = ExecSource {
        command: ["sh", "-c", script].map(String::from).into(),
        ..ExecSource::default()
    };
    change(&mut settings);
    Exec::new(&settings).unwrap()
}

#[test]
fn every_line_is_read_up_to_an_unterminated_last_one() {
    let source = shell(r"seq 50000; echo no >&2; printf 'a\r\nend'", |_| {});
    let numbers = (1..=50_000).map(|number| number.to_string());
    let expected: Vec<String> = numbers.chain(["a".into(), "end".into()]).collect();
    assert!(once(source, &Recorder::new()).unwrap() == expected);
}

#[test]
fn an_endless_line_is_one_dead_letter() {
    let agent = Recorder::new();
    agent.record().max_event_size = Some(1000);
    let source = shell("echo a; head -c 3000000 /dev/zero; echo; echo b", |_| {});
    assert_eq!(once(source, &agent).unwrap(), ["a", "b"]);
    assert_eq!(agent.record().letters.len(), 1);
}

#[test]
fn a_missing_program_is_named_but_not_its_arguments() {
    let source = shell("", |settings| {
        settings.command = vec!["./no-such-program".into(), "secret".into()];
    });
    let error = once(source, &Recorder::new()).unwrap_err();
    let text = error.to_string();
    assert!(error.is::<Misconfigured>() && text.contains("no-such-program"));
    assert!(!text.contains("secret"));
}

#[test]
fn a_command_that_fails_is_reported_and_run_again() {
    let source = shell("echo a; exit 3", |settings| {
        (settings.restart, settings.restart_delay) = (true, Span::millis(1));
    });
    let agent = Recorder::new();
    let _running = testing::Running::new(source, &agent);
    until(|| agent.bodies().len() >= 2);
    assert!(agent.record().faults[0].contains("exit status: 3"));
}

#[test]
fn a_full_channel_makes_the_command_wait_and_loses_nothing() {
    let agent = Recorder::new();
    agent.record().full = true;
    let _running = testing::Running::new(shell("seq 100000", |_| {}), &agent);
    std::thread::sleep(Duration::from_millis(200));
    agent.record().full = false;
    until(|| agent.bodies().last().is_some_and(|last| last == "100000"));
    assert_eq!(agent.bodies().len(), 100_000);
}

#[test]
fn a_joined_event_ends_when_the_command_falls_quiet() {
    let source = shell(r"printf '1 error\n at a\n'; exec sleep 600", |settings| {
        settings.multiline = Some(Multiline {
            start: r"^\d".into(),
            max_size: Size(1000),
            timeout: Span::millis(20),
        });
    });
    let agent = Recorder::new();
    let _running = testing::Running::new(source, &agent);
    until(|| agent.bodies() == ["1 error\n at a"]);
}

#[test]
fn what_a_command_prints_as_it_is_stopped_is_read() {
    let script = "trap 'echo last; exit' TERM; echo first; while :; do sleep 0.05; done";
    let agent = Recorder::new();
    let running = testing::Running::new(shell(script, |_| {}), &agent);
    until(|| agent.bodies() == ["first"]);
    drop(running);
    assert_eq!(agent.bodies(), ["first", "last"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_stop_ends_even_a_grandchild_that_ignores_it() {
    let source = shell("trap '' TERM; sleep 600 & echo $!; wait", |_| {});
    let agent = Recorder::new();
    let running = testing::Running::new(source, &agent);
    until(|| agent.bodies().len() == 1);
    let status = format!("/proc/{}/status", agent.bodies()[0]);
    let lives = || std::fs::read_to_string(&status).is_ok_and(|text| !text.contains("zombie"));
    assert!(lives());
    drop(running);
    until(|| !lives());
}

use super::*;

#[test]
fn files_with_a_backlog_take_turns_with_the_others() {
    let mut logs = Logs::new("*.log");
    logs.write("a.log", chunks(8));
    logs.write("b.log", chunks(8));
    logs.step_by_step(|logs, tailer| {
        logs.rename("a.log", "old");
        for line in ["first", "second"] {
            logs.append("c.log", format!("{line}\n"));
            (0..3).for_each(|_| tailer.hurried_poll());
            assert!(logs.news().contains(&line.into()), "{line}");
        }
    });
}

#[test]
fn a_file_that_is_deleted_while_it_waits_for_its_turn_is_read() {
    let mut logs = Logs::new("*.log");
    logs.write("a.log", "a\n");
    logs.step_by_step(|logs, tailer| {
        fs::remove_file(logs.path("a.log")).unwrap();
        tailer.poll();
        assert_eq!(logs.news(), ["a"]);
    });
}

#[test]
fn a_file_that_vanishes_with_unread_bytes_is_counted() {
    let mut logs = Logs::new("*");
    logs.settings.max_open_files = 0;
    logs.write("finished", "a\n");
    logs.write("compressed", b"\x1f\x8b\x08\n");
    logs.write("replaced", chunks(1));
    logs.step_by_step(|logs, tailer| {
        tailer.poll();
        logs.write("unread", "b\n");
        logs.append("replaced", "c\n");
        tailer.scan().unwrap();
        logs.copy("replaced", ".partial");
        logs.rename(".partial", "replaced");
        for name in ["finished", "compressed", "unread"] {
            fs::remove_file(logs.path(name)).unwrap();
        }
        tailer.poll();
        assert_eq!(logs.news().last().unwrap(), "c");
        assert_eq!(logs.agent.record().counters.get("files_lost"), Some(&1));
    });
}

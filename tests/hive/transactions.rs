//! The sink's transactions, among those of Hive and of other agents.

use flumewasm_harness::eventually;

use crate::agent::{Agent, DAY_HEADER, JSON, NUMBERS};
use crate::servers::Servers;

const UNTIL_THE_STOP: &str = "commit.interval = '1h'";

pub fn a_trickle_is_one_transaction_that_is_kept_alive_and_ends_at_the_stop(servers: &Servers) {
    const LAST_HEARTBEAT: usize = 3;
    servers.create_numbers("trickle");
    let settings = format!("{NUMBERS}\n{UNTIL_THE_STOP}\nheartbeat = '300ms'");
    let agent = Agent::new(&servers.hive().address(), "trickle", &settings);
    let mut running = agent.start();
    for number in 0..4 {
        agent.feed([number]).wait_for("received", number + 1);
    }
    let open = servers.open_transactions();
    assert_eq!(open.len(), 1);
    eventually("the metastore has had a heartbeat", || {
        servers.open_transactions()[0][LAST_HEARTBEAT] != open[0][LAST_HEARTBEAT]
    });
    assert_eq!(servers.numbers("trickle"), [0; 0]);

    running.stop();
    assert_eq!(servers.numbers("trickle"), [0, 1, 2, 3]);
    let files = servers.files("trickle");
    let mut deltas: Vec<_> = files.iter().map(|file| file.split('/').nth(1)).collect();
    deltas.dedup();
    assert_eq!(deltas.len(), 1, "{files:?}");
    servers.assert_tidy("trickle");
}

pub fn rows_of_an_aborted_transaction_are_written_again(servers: &Servers) {
    servers.create_numbers("aborted");
    let settings = format!("{NUMBERS}\n{UNTIL_THE_STOP}\ncommit.count = 4");
    let agent = Agent::new(&servers.hive().address(), "aborted", &settings);
    let mut running = agent.feed(0..2).start();
    agent.wait_for("received", 2);
    let transaction = &servers.open_transactions()[0][0];
    servers.sql(&format!("ABORT TRANSACTIONS {transaction}"));
    agent.feed(2..4).wait_for("passed_on", 4);
    assert!(running.stop().contains("timed out or was aborted"));
    assert_eq!(servers.numbers("aborted"), [0, 1, 2, 3]);
    servers.assert_tidy("aborted");
}

pub fn a_locked_partition_waits_while_others_flow(servers: &Servers) {
    servers.create_numbers("locked");
    servers.sql("ALTER TABLE locked ADD PARTITION (day = 'a')");
    let settings =
        format!("{JSON}\npartition = ['%{{day}}']\ncommit.interval = '100ms'\n{DAY_HEADER}");
    let agent = Agent::new(&servers.hive().address(), "locked", &settings);
    let mut running = agent.start();
    servers.hive().while_locked("locked", "day=a", || {
        agent.feed_day("a", 0..2).feed_day("b", 2..4);
        running.wait_for_log("waiting for a lock");
        agent.wait_for("passed_on", 2);
        // A query would wait for the lock too.
        let files = servers.files("locked");
        assert!(files.iter().all(|file| file.starts_with("day=b/delta_")));
    });
    agent.wait_for("passed_on", 4);
    running.stop();
    assert_eq!(servers.numbers("locked"), [0, 1, 2, 3]);
    servers.assert_tidy("locked");
}

pub fn agents_that_share_a_table_leave_each_others_work_alone(servers: &Servers) {
    servers.create_numbers("shared");
    let settings = format!("{NUMBERS}\n{UNTIL_THE_STOP}");
    let [steady, killed] =
        [(); 2].map(|()| Agent::new(&servers.hive().address(), "shared", &settings));
    let mut running = [steady.feed(0..5).start(), killed.feed(5..10).start()];
    steady.wait_for("received", 5);
    killed.wait_for("received", 5);
    running[1].kill();
    killed.once().succeeds();
    assert_eq!(servers.numbers("shared"), Vec::from_iter(5..10));
    assert_eq!(servers.open_transactions().len(), 1);
    running[0].stop();
    assert_eq!(servers.numbers("shared"), Vec::from_iter(0..10));
    servers.assert_tidy("shared");
}

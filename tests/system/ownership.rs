//! A data directory of another user.

use std::process::Command;

use flumewasm_harness::Scratch;
use flumewasm_harness::pipeline::{ONCE, config};

#[test]
fn nothing_is_written_that_the_agents_own_user_could_not_read() {
    let scratch = Scratch::new();
    scratch.write("agent.toml", config("", "", ""));
    scratch.run(ONCE).succeeds();
    let script = r#"as=; [ "$(id -u)" = 0 ] || as=sudo; $as chmod 644 "$0" && $as chown 1 "$0""#;
    let mut give_away = Command::new("sh");
    give_away
        .args(["-c", script])
        .arg(scratch.path("flumewasm-data/agent/layout.json"));
    scratch.finish(&mut give_away).succeeds();

    for command in [
        ONCE,
        &["dead-letters", "purge", "--all"],
        &["dead-letters", "replay"],
    ] {
        scratch.run(command).exits(1).says("belongs to user 1");
    }
}

//! The admin port as Chromium and Prometheus see it, and the progress bar as a terminal does.

use std::fs::File;
use std::process::Command;

use flumewasm_harness::agent::binary;
use flumewasm_harness::pipeline::{RUN, config, file_sink};
use flumewasm_harness::plugins::{install, rogue};
use flumewasm_harness::{Process, Scratch, cache_dir, free_port, http};

/// An agent with a swapped plugin, a sink that works and one that does not.
fn busy() -> (Scratch, Process, u16) {
    let (scratch, port) = (Scratch::new(), free_port());
    install(&scratch.path("plugins"), "enrich", &rogue("1.0"));
    let more = format!(
        "[channels.audit]\ntype = \"memory\"\n{}",
        file_sink("archive", "audit", "blocked")
    );
    let config = config(
        r#"interceptors = [{ plugin = "host" }, { plugin = "enrich" }]"#,
        "",
        &more,
    );
    scratch.write(
        "agent.toml",
        config.replace(r#"["spool"]"#, r#"["spool", "audit"]"#),
    );
    scratch.block("blocked");
    let mut agent = scratch.start(&[RUN, &["--admin", &format!("127.0.0.1:{port}")]].concat());

    install(&scratch.path("plugins"), "enrich", &rogue("<img/src=x>"));
    agent.wait_for_log("swapped");
    let mut random = fastrand::Rng::with_seed(1);
    agent.wait_until("there is a history", || {
        scratch.feed(0..random.u32(1..300));
        scratch.status()["sources"][0]["history"]
            .as_array()
            .unwrap()
            .len()
            >= 8
    });
    (scratch, agent, port)
}

/// Leaves `target/services/page/page.png`, to be looked at.
#[test]
fn chromium_draws_the_pipeline_and_keeps_it_fresh() {
    let (scratch, _agent, port) = busy();
    let screenshot = cache_dir("page").join("page.png");
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
    ]);
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    // As root it refuses to start with its own sandbox.
    chromium.args(
        rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox"),
    );
    chromium.arg(format!(
        "--user-data-dir={}",
        scratch.path("profile").display()
    ));
    chromium.arg(format!(
        "--log-net-log={}",
        scratch.path("net.json").display()
    ));
    chromium.arg(format!("--screenshot={}", screenshot.display()));
    chromium.args([
        "--window-size=1200,760",
        "--enable-logging=stderr",
        "--virtual-time-budget=3500",
        "--dump-dom",
    ]);
    let seen = scratch
        .finish(chromium.arg(format!("http://127.0.0.1:{port}/")))
        .succeeds();

    assert!(!seen.stderr.contains("CONSOLE"), "{}", seen.stderr);
    let page = seen.stdout;
    assert_eq!(page.matches("<polyline").count(), 5);
    assert_eq!(page.matches("class=\"edge").count(), 4);
    assert_eq!(page.matches("class=\"card bad\"").count(), 1);
    assert!(
        page.contains("<td>swapped</td>")
            && page.contains("&lt;img/src=x&gt;")
            && !page.contains("<img")
    );
    assert!(page.contains(r#"id="silent" class="bad" hidden"#));
    let traffic = std::fs::read_to_string(scratch.path("net.json")).unwrap();
    assert!(
        traffic.matches("GET / HTTP/1.1").count() >= 3,
        "it fetches itself again"
    );
}

#[test]
fn promtool_finds_no_fault_with_the_metrics() {
    let (scratch, _agent, port) = busy();
    let metrics = scratch.write("metrics", http::ask(port, "GET /metrics").1);
    let mut promtool = Command::new("promtool");
    promtool
        .args(["check", "metrics"])
        .stdin(File::open(metrics).unwrap());
    assert_eq!(scratch.finish(&mut promtool).succeeds().stderr.trim(), "");
}

#[test]
fn once_shows_a_bar_on_a_terminal() {
    let scratch = Scratch::new();
    scratch.write("agent.toml", config("", "", ""));
    scratch.feed(0..200_000);
    let mut terminal = Command::new("script");
    terminal.args([
        "-qec",
        r#"stty cols 100 rows 24; "$FLUMEWASM" run agent.toml --once"#,
        "/dev/null",
    ]);
    terminal
        .env("FLUMEWASM", binary())
        .env("TERM", "xterm")
        .env_remove("NO_COLOR");
    let seen = scratch.finish(
        terminal
            .current_dir(scratch.dir())
            .stdin(std::process::Stdio::null()),
    );
    seen.succeeds()
        .says("░")
        .says("sink files: 200,000 published");
}

//! `flumewasm run`.

use std::path::PathBuf;
use std::sync::Arc;

use flumewasm_agent::status::Status;
use flumewasm_agent::{Agent, Options, Setup, one_line};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::ConfigArgs;
use crate::logging::Logging;
use crate::output::{self, count};

/// How many destinations of one sink the summary lists.
const PLACES_SHOWN: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    flags: Flags,
}

/// How to run, whichever command named the configuration.
#[derive(clap::Args)]
pub struct Flags {
    /// Where state is kept [default: ./flumewasm-data/<file stem>[-<agent>]]
    #[arg(long, value_name = "DIR", env = "FLUMEWASM_DATA_DIR")]
    pub data_dir: Option<PathBuf>,
    /// Read what the sources hold now, publish it, print a summary and exit.
    #[arg(long)]
    pub once: bool,
    /// Print the summary as JSON.
    #[arg(long, requires = "once")]
    pub json: bool,
    #[command(flatten)]
    pub logging: Logging,
    /// Where to serve `/metrics` in Flume's JSON.
    #[arg(skip)]
    pub flume_monitoring: Option<std::net::SocketAddr>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    run_agent(args.config.into(), args.flags)
}

pub fn run_agent(setup: Setup, flags: Flags) -> anyhow::Result<()> {
    flags.logging.start();
    // Caught from here on, so that a signal during the start waits instead of killing.
    let signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let agent = Agent::start(Options {
        setup,
        data_dir: flags.data_dir,
        once: flags.once,
    })?;
    let signalled = agent.clone();
    std::thread::spawn(move || obey(signals, &signalled));
    if !flags.once {
        tracing::info!(
            "agent started, with its data in {}",
            agent.data_dir().path().display()
        );
    }

    let status = agent.run()?;
    match (flags.once, flags.json) {
        (false, _) => {
            tracing::info!("agent stopped");
            Ok(())
        }
        (true, true) => output::json(&status),
        (true, false) => output::line(summary(&status)),
    }
}

fn obey(mut signals: Signals, agent: &Arc<Agent>) {
    for signal in &mut signals {
        if signal == SIGHUP {
            // On a thread of its own, so that a stop is heard during a slow reload.
            let agent = agent.clone();
            std::thread::spawn(move || agent.reload());
        } else if agent.is_stopping() {
            tracing::warn!("stopping at once; the next start goes on from what is stored");
            std::process::exit(1);
        } else {
            agent.stop();
        }
    }
}

/// Accounts for every event.
fn summary(status: &Status) -> String {
    let parts = |always: [(u64, &str); 2], if_any: &[(u64, &str)]| {
        let ([first, last], between) = (always, if_any.iter().filter(|(number, _)| *number > 0));
        let shown = [&first].into_iter().chain(between).chain([&last]);
        shown
            .map(|(number, what)| format!("{} {what}", count(*number)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let mut lines = Vec::new();
    for source in &status.sources {
        let t = source.totals;
        let fates = [
            (t.added, "added"),
            (t.dropped, "dropped"),
            (t.dead_lettered, "dead-lettered"),
        ];
        lines.push(format!(
            "source {}: {}",
            source.name,
            parts([(t.received, "received"), (t.passed_on, "queued")], &fates)
        ));
    }
    for channel in &status.channels {
        let s = &channel.stats;
        let fates = [
            (s.carried_over, "from earlier runs"),
            (s.delivered, "delivered"),
            (s.dead_lettered, "dead-lettered"),
            (s.lost, "lost to damage"),
        ];
        lines.push(format!(
            "channel {}: {}",
            channel.name,
            parts([(s.queued, "queued"), (s.waiting, "waiting")], &fates)
        ));
    }
    for sink in &status.sinks {
        lines.push(format!(
            "sink {}: {} published",
            sink.name,
            count(sink.totals.passed_on)
        ));
        let places = sink.places.iter().take(PLACES_SHOWN);
        lines.extend(
            places.map(|(place, events)| format!("{:>12}  {}", count(*events), one_line(place))),
        );
        if sink.places.len() > PLACES_SHOWN {
            let rest = sink.places.values().skip(PLACES_SHOWN).sum();
            lines.push(format!(
                "{:>12}  in {} more places",
                count(rest),
                sink.places.len() - PLACES_SHOWN
            ));
        }
    }
    if status.dead_letters.count > 0 {
        lines.push(format!(
            "dead letters kept: {} (see `flumewasm dead-letters list`)",
            count(status.dead_letters.count)
        ));
    }
    lines.join("\n")
}

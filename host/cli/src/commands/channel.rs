//! `flumewasm channel`.

use anyhow::ensure;
use flumewasm_agent::tap::Shown;
use flumewasm_channel::{Damage, Findings};
use flumewasm_event::Event;
use serde_json::json;

use super::AgentArgs;
use crate::output::{self, count};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Verify every checksum and say what waits. Writes nothing; exits with 1 on damage.
    Inspect {
        /// Print each waiting event as a line of JSON, and the findings on standard error.
        #[arg(long)]
        dump: bool,
        #[command(flatten)]
        agent: AgentArgs,
    },
}

pub fn run(Command::Inspect { dump, agent }: &Command) -> anyhow::Result<()> {
    let mut damaged = false;
    for (log, view) in agent.dir()?.views()? {
        let findings = view.verify(&mut |channel, number, event| {
            if *dump {
                show(channel, number, event)
            } else {
                Ok(())
            }
        })?;
        damaged |= findings
            .damage
            .iter()
            .any(|found| !matches!(found, Damage::TornTail { .. }));
        match (dump, agent.json) {
            (true, _) => eprintln!("{}", describe(&log, &findings)),
            (false, true) => output::json(&json!({ "log": log, "findings": findings }))?,
            (false, false) => output::line(describe(&log, &findings))?,
        }
    }
    ensure!(
        !damaged,
        "there is damage; the agent starts all the same, and delivers what is intact"
    );
    Ok(())
}

fn show(channel: &str, number: u64, event: Event<'_>) -> anyhow::Result<()> {
    let Shown { headers, body } = Shown::of(event, usize::MAX);
    let (stream, offset) = (event.stream(), event.origin().offset);
    output::json(
        &json!({ "channel": channel, "number": number, "stream": stream, "offset": offset, "headers": headers, "body": body }),
    )
}

fn describe(log: &str, findings: &Findings) -> String {
    let mut lines = vec![format!(
        "log {log}: {} segments, {}, {} records, {} unresolved intents, {} dead letters",
        findings.segments,
        bytesize::ByteSize(findings.bytes),
        count(findings.records),
        findings.intents,
        count(findings.dead_letters)
    )];
    for (channel, &waiting) in &findings.waiting {
        let unreadable = count(findings.unreadable[channel]);
        lines.push(format!(
            "  channel {channel}: {} waiting, {unreadable} of them unreadable",
            count(waiting)
        ));
    }
    lines.extend(findings.damage.iter().map(|found| format!("  {found}")));
    lines.join("\n")
}

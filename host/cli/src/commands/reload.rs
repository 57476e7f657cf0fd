//! `flumewasm reload`.

use anyhow::ensure;
use flumewasm_agent::Reloaded;
use flumewasm_agent::control::{Request, ask};

use super::AgentArgs;
use crate::{Usage, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    agent: AgentArgs,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let reloaded: Reloaded = ask(&args.agent.dir()?, &Request::Reload)?;
    if args.agent.json {
        output::json(&reloaded)?;
    } else {
        reloaded
            .warnings
            .iter()
            .for_each(|warning| eprintln!("warning: {warning}"));
        reloaded.swaps.iter().try_for_each(output::line)?;
        reloaded.changes.iter().try_for_each(output::line)?;
        if reloaded.swaps.is_empty() && reloaded.changes.is_empty() && reloaded.refusal.is_none() {
            output::line("nothing has changed")?;
        }
    }
    if let Some(why) = reloaded.refusal {
        return Err(Usage(format!("{why}\nthe previous configuration stays in force")).into());
    }
    ensure!(
        !reloaded.swaps.iter().any(|swap| swap.refused()),
        "a plugin was refused"
    );
    Ok(())
}

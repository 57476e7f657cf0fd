//! `flumewasm status`.

use flumewasm_agent::control::{Request, ask};
use flumewasm_agent::status::Status;

use super::AgentArgs;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    agent: AgentArgs,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let status: Status = ask(&args.agent.dir()?, &Request::Status)?;
    if args.agent.json {
        return output::json(&status);
    }
    let up = output::span(status.now_ms - status.started_ms);
    output::line(status.stuck.map_or(format!("flowing, up for {up}"), |why| {
        format!("stuck: {why}")
    }))
}

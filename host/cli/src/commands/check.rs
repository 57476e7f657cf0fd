//! `flumewasm check`.

use anyhow::bail;
use flumewasm_agent::{Plan, Setup};
use flumewasm_config::Diagnostics;

use super::ConfigArgs;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    /// Also try every broker, NameNode, metastore and table.
    #[arg(long)]
    connect: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let setup = Setup::from(args.config);
    let loaded = setup.load()?;
    let sandbox = setup.sandbox(&loaded.config, None)?;
    let mut plan = Plan::new(loaded, &sandbox)?;
    plan.warnings
        .iter()
        .for_each(|warning| eprintln!("warning: {warning}"));

    if args.connect {
        let (failures, lasting): (Vec<_>, Vec<bool>) = plan.probe().into_iter().unzip();
        if lasting.contains(&true) {
            return Err(Diagnostics(failures).into());
        }
        failures
            .iter()
            .for_each(|failure| eprintln!("error: {failure}"));
        if !failures.is_empty() {
            bail!("the configuration is valid, but not everything that it names can be reached");
        }
    }
    let config = &plan.loaded.config;
    output::line(format_args!(
        "{} is valid (sources: {}, channels: {}, sinks: {})",
        setup.files[0].display(),
        config.sources.len(),
        config.channels.len(),
        config.sinks.len()
    ))
}

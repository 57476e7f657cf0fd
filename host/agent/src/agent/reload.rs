//! Applies a changed configuration to a running agent, or leaves the previous one in force.

use std::sync::atomic::Ordering;

use flumewasm_document::Diagnostics;
use flumewasm_sandbox::{Swap, SwapOutcome};
use serde::{Deserialize, Serialize};

use super::{Agent, Control};
use crate::components::Components;
use crate::configuration::Configuration;

/// What a reload did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reloaded {
    pub swaps: Vec<Swap>,
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    /// Why the configuration was refused, which leaves the previous one in force.
    pub refusal: Option<String>,
}

impl Agent {
    /// Swaps changed plugins and applies the configuration as it is now. The outcome is logged.
    pub fn reload(&self) -> anyhow::Result<Reloaded> {
        let mut reloaded = Reloaded::default();
        if self.agent_context.once {
            reloaded.swaps = self.sandbox.rescan();
            reloaded
                .warnings
                .push("an agent that runs with --once keeps its configuration".into());
            return Ok(reloaded);
        }
        let mut control = self.lock_control()?;
        self.agent_context.starting.store(false, Ordering::Relaxed);
        let configuration = (self.load)();
        if let Ok(configuration) = &configuration {
            self.sandbox.set_limits(configuration.plugins.clone());
        }
        reloaded.swaps = self.sandbox.rescan();

        let applied = configuration
            .map_err(Into::into)
            .and_then(|configuration| self.reconfigure(&mut control, configuration, &mut reloaded));
        if let Err(error) = applied {
            tracing::error!(
                "the configuration was not reloaded, and the previous one stays in force: {error:#}"
            );
            reloaded.refusal = Some(format!("{error:#}"));
            if !self.is_stopping() {
                self.restore(&mut control);
            }
        }
        *self.snapshot.write() = control.running.snapshot.clone();
        // A plugin that refused the old settings may be running with the new ones.
        if !reloaded.changes.is_empty() && reloaded.swaps.iter().any(Swap::refused) {
            let is_said_again =
                |swap: &Swap| swap.refused() || swap.outcome == SwapOutcome::Skipped;
            reloaded.swaps.retain(|swap| !is_said_again(swap));
            reloaded.swaps.extend(self.sandbox.rescan());
        }
        Ok(reloaded)
    }

    fn reconfigure(
        &self,
        control: &mut Control,
        configuration: Configuration,
        reloaded: &mut Reloaded,
    ) -> anyhow::Result<()> {
        if configuration.plugins_dir != control.configuration.plugins_dir {
            return Err(Diagnostics(vec![
                configuration
                    .origins
                    .say("plugins-dir", "changing `plugins-dir` takes a restart"),
            ])
            .into());
        }
        let mut components = Components::beside(
            &control.running.snapshot.topology,
            configuration.clone(),
            &self.sandbox,
        )?;
        // A probe of a frozen server blocks until its time-out, so a stop must be able to interrupt
        // it.
        let (failures, components) = self
            .agent_context
            .stop
            .run_interruptible(|| (components.probe(), components))?;
        let permanent: Vec<_> = failures
            .into_iter()
            .filter_map(|failure| failure.is_permanent.then_some(failure.diagnostic))
            .collect();
        if !permanent.is_empty() {
            return Err(Diagnostics(permanent).into());
        }
        reloaded.warnings = components
            .warnings
            .iter()
            .map(ToString::to_string)
            .collect();
        reloaded.changes = control.running.apply(components)?;
        control.configuration = configuration;
        if !reloaded.changes.is_empty() {
            for warning in &reloaded.warnings {
                tracing::warn!("{warning}");
            }
            tracing::info!("configuration reloaded: {}", reloaded.changes.join("; "));
        }
        Ok(())
    }

    /// Restarts the components that a failed reload had already stopped.
    fn restore(&self, control: &mut Control) {
        self.sandbox
            .set_limits(control.configuration.plugins.clone());
        // The configuration that failed may have granted other files.
        self.sandbox.rescan();
        let components = Components::beside(
            &control.running.snapshot.topology,
            control.configuration.clone(),
            &self.sandbox,
        );
        if let Err(error) = components
            .map_err(Into::into)
            .and_then(|components| control.running.apply(components))
        {
            tracing::error!(
                "part of the previous configuration did not start again; mend this and reload: {error:#}"
            );
        }
    }
}

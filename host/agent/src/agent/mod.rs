//! An agent from its start to its stop.

mod reload;
mod requests;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, ensure};
use flumewasm_document::Diagnostics;
use flumewasm_event::now_ms;
use flumewasm_sandbox::{Sandbox, Watch};
use parking_lot::{Mutex, RwLock};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::components::Components;
use crate::configuration::Configuration;
use crate::control;
use crate::data_dir::DataDir;
use crate::monitor::{self, History};
use crate::pipeline::SEARCH_AT_A_STOP;
use crate::replay::Replay;
use crate::running::Running;
use crate::shared::{AgentContext, Snapshot};
use crate::state::locate;
use crate::status::Status;
use crate::store::Store;
use crate::stretch;
use crate::topology::Topology;
use crate::worker::Flag;
pub use reload::Reloaded;

/// Reads the configuration as it is now.
pub type Loader = Box<dyn Fn() -> Result<Configuration, Diagnostics> + Send + Sync>;

pub struct Options {
    /// Called at the start and at each reload.
    pub load: Loader,
    pub data_dir: Option<PathBuf>,
    /// Read what the sources hold now, publish it, and stop.
    pub once: bool,
    /// With `once`, land again what the sources got in these milliseconds since the epoch, and touch
    /// nothing of the agent whose `data_dir` that is.
    pub stretch: Option<Range<i64>>,
}

/// The state that a reload, a replay or a stop changes. Its lock lets only one of them run at a
/// time.
struct Control {
    running: Running,
    configuration: Configuration,
    watch: Option<Watch>,
}

pub struct Agent {
    load: Loader,
    dir: DataDir,
    started_ms: i64,
    agent_context: Arc<AgentContext>,
    control: Mutex<Control>,
    history: Mutex<History>,
    /// A copy of what is running, so that reading the status never waits for a reload.
    snapshot: RwLock<Snapshot>,
    sandbox: Sandbox,
}

impl Agent {
    /// An error that is a [`Diagnostics`] is the configuration's.
    pub fn start(
        Options {
            load,
            data_dir,
            once,
            stretch,
        }: Options,
    ) -> anyhow::Result<Arc<Self>> {
        allow_more_open_files();
        let mut configuration = load()?;
        let dir = match &stretch {
            Some(times) => {
                configuration = stretch::narrow(configuration, times)?;
                stretch::data_dir(data_dir.as_deref(), &configuration, times)
            }
            None => locate::data_dir(data_dir.as_deref(), &configuration)?,
        };
        let store = Store::open_for(&dir, &Topology::of(&configuration))?;
        let is_new = !dir.has_state();
        let sandbox = configuration.sandbox(Some(dir.path().join("plugins")))?;
        let components = Components::new(configuration.clone(), &sandbox)?;
        for warning in &components.warnings {
            tracing::warn!("{warning}");
        }
        let listener = control::listen(&dir)?;
        if is_new {
            tracing::info!("beginning with new state in {}", dir.path().display());
        } else {
            tracing::info!("going on from the state in {}", dir.path().display());
        }

        let agent_context = Arc::new(AgentContext {
            agent_id: store.id().to_owned(),
            data_dir: dir.path().to_owned(),
            once,
            lands_a_stretch: stretch.is_some(),
            stop: Flag::default(),
            sink_names: Default::default(),
            starting: AtomicBool::new(true),
            refusal: Mutex::default(),
        });
        let mut running = Running::new(store, agent_context.clone());
        running.apply(components)?;
        let watch = sandbox.watch().inspect_err(|error| {
            tracing::warn!("plugins are swapped only on a reload, as their directory cannot be watched: {error:#}");
        });
        let agent = Arc::new(Self {
            load,
            dir,
            started_ms: now_ms(),
            agent_context,
            history: Mutex::default(),
            snapshot: RwLock::new(running.snapshot.clone()),
            control: Mutex::new(Control {
                running,
                configuration,
                watch: watch.ok(),
            }),
            sandbox,
        });
        agent.in_background("control", move |agent| {
            let agent = agent.clone();
            control::serve(&listener, move |request, client| {
                agent.answer(request, client)
            });
        })?;
        agent.in_background("history", |agent| {
            while !agent.agent_context.stop.wait(Duration::from_secs(1)) {
                let (plugins, snapshot) = (agent.sandbox.plugins(), agent.snapshot.read());
                agent.history.lock().sample(&snapshot, &plugins);
            }
        })?;
        Ok(agent)
    }

    fn in_background(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) -> anyhow::Result<()> {
        let agent = self.clone();
        let thread = std::thread::Builder::new()
            .name(name.into())
            .spawn(move || work(&agent));
        thread.map(drop).context("cannot start a thread")
    }

    /// Runs until [`stop`](Self::stop) or the end of `--once`, and returns the last status.
    pub fn run(self: &Arc<Self>) -> anyhow::Result<Status> {
        self.replay_queued();
        let mut is_cut_short = false;
        if self.agent_context.once {
            self.control.lock().running.finish_once()?;
            is_cut_short = self.is_stopping();
            self.stop();
        }
        while !self.agent_context.stop.wait(Duration::from_secs(3600)) {}

        // If this thread cannot start, the stop still works and only takes longer.
        let _ = self.in_background("closing", |agent| {
            std::thread::sleep(SEARCH_AT_A_STOP);
            agent.sandbox.close();
        });
        let mut control = self.control.lock();
        control.watch = None;
        let stopped = control.running.stop();
        self.sandbox.close();
        control::withdraw(&self.dir);
        if let Some((kind, name, why)) = self.agent_context.refusal.lock().take() {
            return Err(Diagnostics(vec![control.configuration.diagnose(kind, &name, why)]).into());
        }
        stopped?;
        let mut status = self.status();
        for (sink, meter) in status
            .sinks
            .iter_mut()
            .zip(self.snapshot.read().sinks.values())
        {
            sink.places = meter.lock().places.clone();
        }
        if self.agent_context.lands_a_stretch {
            ensure!(
                !is_cut_short,
                "the stretch is not whole; a run with the same times lands the rest"
            );
            stretch::finish(&self.dir, &status.agent_id, status.dead_letters.count)?;
        }
        Ok(status)
    }

    /// Asks [`run`](Self::run) to stop cleanly.
    pub fn stop(&self) {
        self.agent_context.stop.raise();
    }

    pub fn is_stopping(&self) -> bool {
        self.agent_context.stop.is_raised()
    }

    pub fn status(&self) -> Status {
        let mut status = Status {
            version: env!("CARGO_PKG_VERSION").into(),
            agent_id: self.agent_context.agent_id.clone(),
            started_ms: self.started_ms,
            now_ms: now_ms(),
            ..Status::default()
        };
        let (plugins, snapshot) = (self.sandbox.plugins(), self.snapshot.read());
        monitor::fill(&mut status, &snapshot, plugins, &self.history.lock());
        status
    }

    fn lock_control(&self) -> anyhow::Result<parking_lot::MutexGuard<'_, Control>> {
        ensure!(
            !self.agent_context.once,
            "the agent runs with --once; wait until it has finished"
        );
        let control = self.control.lock();
        ensure!(!self.is_stopping(), "the agent is stopping");
        Ok(control)
    }

    fn replay_queued(&self) {
        let running = &self.control.lock().running;
        let replay = |replay: &Replay| replay.run(running, &self.sandbox);
        let outcomes = Replay::queued(&self.dir).map(|queued| queued.iter().map(replay).collect());
        for outcome in outcomes.unwrap_or_else(|error| vec![Err(error)]) {
            match outcome {
                Ok(replayed) if replayed.left.is_empty() => tracing::info!("{replayed}"),
                Ok(replayed) => tracing::warn!("{replayed}; ask for the replay of those again"),
                Err(error) => tracing::error!("dead letters were not replayed: {error:#}"),
            }
        }
        if !self.is_stopping() {
            Replay::forget_queued(&self.dir);
        }
    }
}

/// The usual soft limit of 1,024 exists for programs that use `select`, which this one does not.
fn allow_more_open_files() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
}

//! What the workloads of one run share: the binary, the sizes, and inputs that are made once.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};
use flumewasm_harness::{Scratch, root};

use super::events::{Input, Kind};
use super::usage::output;
use crate::{cargo, succeed};

pub struct Rig {
    pub binary: PathBuf,
    pub scale: f64,
    pub rounds: u32,
    pub pool: Scratch,
    inputs: RefCell<Vec<Rc<Input>>>,
}

impl Rig {
    pub fn new(binary: Option<&Path>, scale: f64, rounds: u32) -> Result<Self> {
        let built = root().join("target/release/flumewasm");
        if binary.is_none() {
            // No `--package`: the whole workspace's features share `cargo build --release`'s work.
            let build = ["build", "--release", "--bin", "flumewasm", "--target-dir"];
            succeed(cargo().args(build).arg(root().join("target")))?;
        }
        let (binary, pool) = (binary.unwrap_or(&built), Scratch::new());
        // A copy, so that a build during the run cannot change what is measured.
        let copy = pool.path("flumewasm");
        fs::copy(binary, &copy).with_context(|| format!("copying {}", binary.display()))?;
        Ok(Self {
            binary: copy,
            scale,
            rounds,
            pool,
            inputs: RefCell::default(),
        })
    }

    /// The run's share of `usual`, rounded up to a multiple of `step`.
    pub fn scaled(&self, usual: u64, step: u64) -> u64 {
        ((usual as f64 * self.scale).ceil() as u64).next_multiple_of(step)
    }

    /// The run's share of `usual` events, in whole batches of Flume's.
    pub fn input(&self, kind: Kind, usual: u64) -> Result<Rc<Input>> {
        let events = self.scaled(usual, kind.flume_batch());
        let mut inputs = self.inputs.borrow_mut();
        let is_it = |input: &&Rc<Input>| (input.kind, input.events) == (kind, events);
        if let Some(input) = inputs.iter().find(is_it) {
            return Ok(input.clone());
        }
        let path = self.pool.path(format!("{kind:?}-{events}"));
        let input = Rc::new(Input::generate(kind, events, path)?);
        inputs.push(input.clone());
        Ok(input)
    }

    /// The results of the measured rounds, after one that warms up.
    pub fn repeat<T>(&self, mut round: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        round().context("warming up")?;
        (0..self.rounds).map(|_| round()).collect()
    }

    /// The component that `plugin new` and `plugin build` make for a language, unedited.
    pub fn template(&self, language: &str) -> Result<Vec<u8>> {
        let project = self.pool.path(format!("pass-{language}"));
        let component = project.with_extension("wasm");
        if !component.exists() {
            let plugin = |verb: &str| {
                let mut command = Command::new(&self.binary);
                command.args(["plugin", verb]).arg(&project);
                command
            };
            if !project.exists() {
                output(plugin("new").args(["--lang", language]))?;
            }
            output(plugin("build").arg("--out").arg(&component))?;
        }
        Ok(fs::read(component)?)
    }
}

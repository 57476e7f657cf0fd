//! Wiring, supervision and reload.
//!
//! An event passes through this crate as follows. A source's thread ([`source_runner`]) hands a
//! reading to its [`pipeline`], which applies limits, interceptors and the selector and appends to
//! a log. A sink's thread ([`sink_runner`]) takes it from there, and owns every retry until it is
//! published. A [`direct`] channel has no log, and its source's thread drives its sinks.
//!
//! The rest serves that path. [`Components`] are built from a [`Configuration`] without being
//! started, [`running`] starts and stops them, and [`Agent`] answers signals and the control socket.
//!
//! This crate names no connector. It knows each through the traits of `flumewasm_settings`.

mod acceptance;
mod admission;
mod agent;
mod components;
mod configuration;
pub mod control;
mod data_dir;
mod direct;
pub mod evict;
mod footprint;
mod forward;
pub mod letter;
mod losses;
mod meter;
mod monitor;
mod pipeline;
pub mod preview;
mod remote_channel;
pub mod replay;
mod route;
mod running;
pub mod sample;
pub mod settings;
mod shared;
mod sink_group;
mod sink_runner;
mod source_runner;
pub mod stages;
mod state;
pub mod status;
mod store;
mod stretch;
mod swap_positions;
pub mod tap;
mod topology;
mod withdrawal;
mod worker;

pub use agent::{Agent, Loader, Options, Reloaded};
pub use components::{Components, ProbeFailure};
pub use configuration::{ChannelSpec, Configuration, SinkSpec, SourceSpec, StreamsOf};
pub use data_dir::DataDir;
pub use state::Anomaly;
pub use store::Store;

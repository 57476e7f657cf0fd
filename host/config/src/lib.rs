//! TOML and Flume files, as one typed model. Nothing outside this crate sees a Flume key.

pub mod model;

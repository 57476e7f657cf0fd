//! Against real Apache Flume 1.11: `cargo xtask test flume`.

mod avro;
mod flows;
mod listeners;
mod parity;
mod takeover;

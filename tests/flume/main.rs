//! Against real Apache Flume 1.11: `cargo xtask test flume`.

mod avro;

//! Hive: its metastore, and a sink that fills its tables.

pub mod metastore;
mod partition;
mod registrar;

pub use registrar::{RegisterError, Registrar};

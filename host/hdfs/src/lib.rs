//! The sink that lands events in files.

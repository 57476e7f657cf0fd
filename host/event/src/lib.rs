//! The batch, and the contracts of sources and sinks.

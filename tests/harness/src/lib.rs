//! Runs the binary and real services for tests and benchmarks.

//! The file and memory channels, and the dead letters.

//! Wiring, supervision and reload.

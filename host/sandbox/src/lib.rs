//! Runs interceptors as WebAssembly components.

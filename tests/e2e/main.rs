//! The binary, run as a user runs it. Nothing here needs Java or a WebAssembly toolchain.

mod trying;
mod file_sources;
mod network;
mod one_source;
mod taildir;
mod landing;
mod configuration;

//! The binary, run as a user runs it. Nothing here needs Java or a WebAssembly toolchain.

mod containment;
mod authoring;
mod trying;
mod file_sources;
mod network;
mod one_source;
mod rogue_agent;
mod swapping;
mod taildir;
mod landing;
mod configuration;
mod standard_plugins;
mod trying;
mod crashes;
mod dead_letters;
mod monitoring;
mod readme;
mod reloading;
mod routing;
mod upgrading;

//! Sources that read files and commands.

//! TOML and Flume files, as one typed model.

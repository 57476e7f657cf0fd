//! Flume's path escapes, zones and rounding.

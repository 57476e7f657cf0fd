//! Hive's types, rows from event bodies, and table file formats.

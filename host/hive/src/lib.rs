//! The metastore client and the Hive sink.

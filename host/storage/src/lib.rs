//! One interface over HDFS and local disk.

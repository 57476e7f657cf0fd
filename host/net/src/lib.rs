//! Network sources and the Avro sink.

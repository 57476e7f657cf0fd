//! A producer whose delivery reports arrive as values.

use std::ffi::{CStr, c_int, c_void};
use std::ptr;
use std::time::Duration;

use anyhow::Result;
use rdkafka::bindings::{self as sys, rd_kafka_vtype_t::*};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::types::RDKafkaErrorCode;

use super::{Fault, Queue};
use crate::client::{REQUEST_TIME, Recipe};

/// A record to send. All of it is copied.
pub(crate) struct Outgoing<'a, H> {
    pub(crate) topic: &'a CStr,
    pub(crate) partition: Option<i32>,
    pub(crate) time_ms: Option<i64>,
    pub(crate) key: Option<&'a str>,
    pub(crate) value: &'a [u8],
    pub(crate) headers: H,
}

pub(crate) struct Sender {
    // Fields drop in this order. Dropping the client discards what it has not sent.
    reports: Queue,
    client: BaseProducer,
}

impl Sender {
    pub(crate) fn new(recipe: &Recipe) -> Result<Self> {
        let client: BaseProducer = recipe.create()?;
        // SAFETY: the client is live.
        let reports = Queue(unsafe { sys::rd_kafka_queue_get_main(client.client().native_ptr()) });
        Ok(Self { reports, client })
    }

    /// The cluster's topics. Asking for one alone could create it.
    pub(crate) fn topics(&self) -> Result<Vec<String>> {
        let metadata = self.client.client().fetch_metadata(None, REQUEST_TIME)?;
        let topics = metadata.topics().iter();
        Ok(topics.map(|topic| topic.name().to_owned()).collect())
    }

    /// Whether every record has been reported on.
    pub(crate) fn is_idle(&self) -> bool {
        self.client.in_flight_count() == 0
    }

    /// Queues a record, whose report will bear `tag`.
    pub(crate) fn send<'a>(
        &self,
        record: Outgoing<'a, impl Iterator<Item = (&'a str, &'a str)>>,
        tag: usize,
    ) -> Result<(), RDKafkaErrorCode> {
        let mut headers: *mut sys::rd_kafka_headers_t = ptr::null_mut();
        let key = record.key.map_or(ptr::null(), str::as_ptr);
        // SAFETY: each variadic argument has the type that its tag calls for, and each buffer is
        // copied during the call. The headers pass to librdkafka on success, and else are freed.
        unsafe {
            for (name, value) in record.headers {
                if headers.is_null() {
                    headers = sys::rd_kafka_headers_new(4);
                }
                let (name_length, length) = (name.len() as isize, value.len() as isize);
                let (name, value) = (name.as_ptr().cast(), value.as_ptr().cast());
                sys::rd_kafka_header_add(headers, name, name_length, value, length);
            }
            let code = sys::rd_kafka_producev(
                self.client.client().native_ptr(),
                RD_KAFKA_VTYPE_TOPIC,
                record.topic.as_ptr(),
                RD_KAFKA_VTYPE_PARTITION,
                record.partition.unwrap_or(-1),
                RD_KAFKA_VTYPE_MSGFLAGS,
                sys::RD_KAFKA_MSG_F_COPY as c_int,
                RD_KAFKA_VTYPE_VALUE,
                record.value.as_ptr(),
                record.value.len(),
                RD_KAFKA_VTYPE_KEY,
                key,
                record.key.map_or(0, str::len),
                RD_KAFKA_VTYPE_OPAQUE,
                ptr::without_provenance::<c_void>(tag),
                RD_KAFKA_VTYPE_TIMESTAMP,
                record.time_ms.unwrap_or(0),
                RD_KAFKA_VTYPE_HEADERS,
                headers,
                RD_KAFKA_VTYPE_END,
            );
            match code.into() {
                RDKafkaErrorCode::NoError => Ok(()),
                code => {
                    if !headers.is_null() {
                        sys::rd_kafka_headers_destroy(headers);
                    }
                    Err(code)
                }
            }
        }
    }

    /// Shows `report` the tag and outcome of every record that has one, after waiting up to
    /// `patience` for the first. Returns the faults that were told of meanwhile.
    pub(crate) fn poll(
        &self,
        mut patience: Duration,
        mut report: impl FnMut(usize, RDKafkaErrorCode),
    ) -> Vec<Fault> {
        let mut faults = Vec::new();
        while let Some(event) = self.reports.poll(std::mem::take(&mut patience)) {
            if event.kind() == sys::RD_KAFKA_EVENT_ERROR {
                faults.push(event.fault());
            }
            while let Some(message) = event.next_message() {
                report(message._private.addr(), message.err.into());
            }
        }
        faults
    }
}

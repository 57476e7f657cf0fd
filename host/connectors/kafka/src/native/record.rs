//! A fetched record, which is read in place.

use std::ffi::CStr;
use std::ptr;

use flumewasm_event::RecordHeader;
use rdkafka::bindings as sys;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use super::error::success;
use super::queue::{Event, bytes};

/// A fetched record. It pins the whole reply that it came in, so do not keep it.
pub(crate) struct Record<'a> {
    message: *const sys::rd_kafka_message_t,
    _event: Event<'a>,
}

impl<'a> Record<'a> {
    /// The record that a fetch event holds.
    #[inline]
    pub(super) fn of(event: Event<'a>) -> Option<Self> {
        Some(Self {
            message: event.next_message()?,
            _event: event,
        })
    }

    fn message(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the event owns the message.
        unsafe { &*self.message }
    }

    pub(crate) fn topic(&self) -> &[u8] {
        // SAFETY: the message holds a reference to its topic, which owns the name.
        unsafe { CStr::from_ptr(sys::rd_kafka_topic_name(self.message().rkt)) }.to_bytes()
    }

    pub(crate) fn partition(&self) -> i32 {
        self.message().partition
    }

    pub(crate) fn offset(&self) -> u64 {
        self.message().offset as u64
    }

    pub(crate) fn key(&self) -> Option<&[u8]> {
        // SAFETY: the event keeps the buffer that the key is in.
        unsafe { bytes(self.message().key, self.message().key_len) }
    }

    pub(crate) fn value(&self) -> Option<&[u8]> {
        // SAFETY: the event keeps the buffer that the value is in.
        unsafe { bytes(self.message().payload, self.message().len) }
    }

    pub(crate) fn time_ms(&self) -> Option<i64> {
        // SAFETY: the message is live, and the second argument is optional.
        let time = unsafe { sys::rd_kafka_message_timestamp(self.message, ptr::null_mut()) };
        (time >= 0).then_some(time)
    }

    /// Its headers in order, or why librdkafka cannot read them.
    #[inline]
    pub(crate) fn headers(&self) -> Result<RecordHeaders<'_>, RDKafkaErrorCode> {
        let mut list = ptr::null_mut();
        // SAFETY: the message is live, and owns the list.
        match unsafe { sys::rd_kafka_message_headers(self.message, &mut list) }.into() {
            RDKafkaErrorCode::NoEnt => Ok(RecordHeaders::default()),
            code => success(code).map(|()| RecordHeaders {
                // SAFETY: the call succeeded, so the list lives as long as the message.
                list: unsafe { list.as_ref() },
                next: 0,
            }),
        }
    }
}

/// The headers of a fetched record. librdkafka ends a name at its first NUL.
#[derive(Clone, Copy, Default)]
pub(crate) struct RecordHeaders<'a> {
    list: Option<&'a sys::rd_kafka_headers_t>,
    next: usize,
}

impl<'a> Iterator for RecordHeaders<'a> {
    type Item = RecordHeader<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (list, index) = (self.list?, self.next);
        let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
        self.next += 1;
        // SAFETY: the list owns each name and value, which are read only after a success.
        unsafe {
            let code =
                sys::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut length);
            let found = code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
            found.then(|| (CStr::from_ptr(name).to_bytes(), bytes(value, length)))
        }
    }
}

//! Turns `{page=home, action=view, …}` into a delimited row.

use std::ops::Range;

use common::{Invalid, Separator, kv};
use flumewasm_sdk::time::{Format, Zone};
use flumewasm_sdk::{Capability, Event, Interceptor, Refusal, Settings, Verdict};

const COLUMNS: &str =
    "user_id,product_id,browser,action,device_type,language,location,page,referrer,duration,ts";

pub struct KvColumns {
    columns: Vec<Column>,
    separator: Separator,
    format: Format,
    zone: Zone,
    invalid: Invalid,
}

struct Column {
    key: String,
    /// It is `ts`, which holds `date` in milliseconds.
    is_time: bool,
    /// Where the current body has its value.
    value: Range<usize>,
}

impl Interceptor for KvColumns {
    const SETTINGS: &[(&str, &str)] = &[
        (
            "columns",
            "Keys parted by commas; ts is date in milliseconds.",
        ),
        ("separator", "What goes between the columns (a comma)."),
        ("format", "How date is written: a Java pattern or iso8601."),
        ("zone", "The zone that date is in (the agent's)."),
        ("invalid", "reject (the default), drop or keep other lines."),
    ];
    const CAPABILITIES: &[Capability] = &[Capability::Stateless];

    fn configure(settings: &Settings) -> Result<Self, Refusal> {
        let column = |name: &str| match name {
            "" => Err(Refusal::new("columns", "has an empty name")),
            name => Ok(Column {
                key: if name == "ts" { "date" } else { name }.to_owned(),
                is_time: name == "ts",
                value: 0..0,
            }),
        };
        let columns = common::list(settings, "columns", COLUMNS).map(column);
        Ok(Self {
            columns: columns.collect::<Result<_, _>>()?,
            separator: Separator::configure(settings, ",")?,
            format: settings.parse_or("format", kv::DATE_FORMAT)?,
            zone: settings.parse_or("zone", "")?,
            invalid: Invalid::configure(settings, Invalid::Reject)?,
        })
    }

    fn intercept(&mut self, mut event: Event) -> Verdict {
        let (line, columns) = (event.body(), &mut self.columns);
        columns.iter_mut().for_each(|column| column.value = 0..0);
        let read = kv::pairs(line, |key, value| {
            let start = value.as_ptr().addr() - line.as_ptr().addr();
            for column in columns.iter_mut().filter(|column| column.has_key(key)) {
                column.value = start..start + value.len();
            }
        });
        if read.is_none() {
            return self.invalid.verdict(&"not of the form {key=value, …}");
        }

        let mut time = 0;
        if let Some(column) = columns.iter().find(|column| column.is_time) {
            let Some(read) = self
                .format
                .read(&line[column.value.clone()], &mut self.zone)
            else {
                let reason = format_args!("`date` is missing or not a time in {}", self.format);
                return self.invalid.verdict(&reason);
            };
            time = read;
        }

        let mut row = event.new_body();
        for (place, column) in columns.iter().enumerate() {
            if place > 0 {
                row.push(self.separator.bytes());
            }
            if column.is_time {
                row.push_number(time);
            } else {
                (self.separator).push_field(&mut row, &line[column.value.clone()]);
            }
        }
        Verdict::Keep
    }
}

impl Column {
    /// Letter case is ignored, as in Hive's column names.
    #[inline]
    fn has_key(&self, key: &[u8]) -> bool {
        let own = self.key.as_bytes();
        own.len() == key.len() && own.eq_ignore_ascii_case(key)
    }
}

flumewasm_sdk::export!(KvColumns);

//! Whether a row suits its columns.

use crate::row::DAY_MICROS;
use crate::text::format_value;
use crate::{Column, Row, Schema, Timestamp, Type, Unfit, Value, Values};

impl Schema {
    /// Checks that `row` has a value for each column, of its type and within its range, and NULL
    /// for none that is required. `rule` says why a file format cannot store a timestamp
    /// or an instant.
    pub fn check(
        &self,
        row: &Row,
        rule: impl Fn(Value<'_>) -> Result<(), &'static str>,
    ) -> Result<(), Unfit> {
        let (values, columns): (Values<'_>, &[Column]) = (row.values(), self.columns());
        for (index, column) in columns.iter().enumerate() {
            if values.is_plainly(index, &column.kind) {
                continue;
            }
            let checked: Result<(), Fault> = if index < values.len() {
                check(column, values.get(index), &rule)
            } else {
                Err(Fault::Value("has no value"))
            };
            checked.map_err(|fault| unfit(&column.name, values.get(index), fault))?;
        }
        if values.len() > columns.len() {
            return Err(Unfit::body("has more values than the table has columns"));
        }
        Ok(())
    }
}

/// What is wrong with a column's value.
enum Fault {
    Value(&'static str),
    /// The names that lead from the column to a required field that is NULL, last one first.
    Missing(Vec<String>),
}

#[cold]
fn unfit(column: &str, value: Value<'_>, fault: Fault) -> Unfit {
    match fault {
        Fault::Value(reason) => {
            let mut text = Vec::new();
            format_value(value, &mut text);
            Unfit::value(column, &text, reason)
        }
        Fault::Missing(mut names) => {
            names.reverse();
            let path: String = names.join(".");
            Unfit::new(format_args!(
                "column `{path}` is required, but has no value"
            ))
        }
    }
}

#[inline(always)]
fn check(
    column: &Column,
    value: Value<'_>,
    rule: &impl Fn(Value<'_>) -> Result<(), &'static str>,
) -> Result<(), Fault> {
    let kind: &Type = &column.kind;
    const DAYS: std::ops::RangeInclusive<i64> =
        Timestamp::MIN.seconds / 86_400..=Timestamp::MAX.seconds / 86_400;
    let within = |text: &str, limit: usize| text.len() <= limit || text.chars().count() <= limit;
    let in_range: bool = match (kind, value) {
        (_, Value::Null) if column.is_required => {
            return Err(Fault::Missing(vec![column.name.clone()]));
        }
        (_, Value::Null)
        | (Type::Boolean, Value::Boolean(_))
        | (Type::TinyInt, Value::TinyInt(_))
        | (Type::SmallInt, Value::SmallInt(_))
        | (Type::Int, Value::Int(_))
        | (Type::BigInt, Value::BigInt(_))
        | (Type::Float, Value::Float(_))
        | (Type::Double, Value::Double(_))
        | (Type::String, Value::String(_))
        | (Type::Uuid, Value::Uuid(_))
        | (Type::Binary, Value::Binary(_)) => true,
        (&Type::Fixed(length), Value::Binary(bytes)) => bytes.len() == length as usize,
        (Type::Time, Value::Time(micros)) => (0..DAY_MICROS).contains(&micros),
        (&Type::Varchar(length), Value::Varchar(text)) => within(text, length.into()),
        (&Type::Char(length), Value::Varchar(text)) => within(text, length.into()),
        (&Type::Decimal { precision, scale }, Value::Decimal(number)) => {
            number.scale == scale && number.fits(precision)
        }
        (Type::Date, Value::Date(days)) => DAYS.contains(&days.into()),
        (Type::Timestamp, Value::Timestamp(time)) | (Type::Instant, Value::Instant(time)) => {
            rule(value).map_err(Fault::Value)?;
            (Timestamp::MIN..=Timestamp::MAX).contains(&time) && time.nanos < 1_000_000_000
        }
        (Type::Array(_) | Type::Map(..) | Type::Struct(_), Value::Nested(values)) => {
            check_nested(column, values, rule)?
        }
        _ => return Err(Fault::Value("is of another type")),
    };
    in_range
        .then_some(())
        .ok_or(Fault::Value("is outside its type's range"))
}

/// Checks each of `values`, and says whether they are as many as `column` takes.
#[inline(never)]
fn check_nested(
    column: &Column,
    values: Values<'_>,
    rule: &impl Fn(Value<'_>) -> Result<(), &'static str>,
) -> Result<bool, Fault> {
    for (field, value) in column.kind.fields().cycle().zip(values.iter()) {
        if let Err(mut fault) = check(field, value, rule) {
            if let Fault::Missing(names) = &mut fault {
                names.push(column.name.clone());
            }
            return Err(fault);
        }
    }
    Ok(match &column.kind {
        Type::Struct(fields) => values.len() == fields.len(),
        Type::Map(..) => {
            let mut keys = values.iter().step_by(2);
            values.len().is_multiple_of(2) && keys.all(|key| !matches!(key, Value::Null))
        }
        _ => true,
    })
}

//! Functions of numbers.

use jaq_core::native::{bome, v};
use jaq_json::{Error, Num, Val, ValR};

use super::{Native, as_f64};
use crate::json::calculated;

macro_rules! unary {
    ($name:literal, $function:expr) => {
        ($name, v(0), |(_, x)| {
            bome(as_f64(&x).map($function).map(calculated))
        })
    };
}

macro_rules! binary {
    ($name:literal, $function:expr) => {
        ($name, v(2), |(mut context, _)| {
            let (y, x) = (context.pop_var(), context.pop_var());
            bome(as_f64(&x).and_then(|x| Ok(calculated($function(x, as_f64(&y)?)))))
        })
    };
}

pub fn natives() -> Vec<Native> {
    vec![
        ("_calculated", v(0), |(_, result)| bome(checked(result))),
        unary!("fabs", f64::abs),
        unary!("trunc", f64::trunc),
        unary!("sqrt", f64::sqrt),
        unary!("exp", f64::exp),
        unary!("exp2", f64::exp2),
        unary!("exp10", |x| 10_f64.powf(x)),
        unary!("log", f64::ln),
        unary!("log2", f64::log2),
        unary!("log10", f64::log10),
        unary!("sin", f64::sin),
        unary!("cos", f64::cos),
        unary!("tan", f64::tan),
        unary!("asin", f64::asin),
        unary!("acos", f64::acos),
        unary!("atan", f64::atan),
        binary!("atan2", f64::atan2),
        binary!("pow", f64::powf),
    ]
}

/// The result of an arithmetic operator, which may also be a string, an array or an object.
pub fn checked(result: Val) -> ValR {
    match result {
        Val::Num(Num::Float(number)) if number.is_finite() => Ok(calculated(number)),
        Val::Num(Num::Float(_)) => Err(Error::str("a division by zero, or too large a number")),
        other => Ok(other),
    }
}

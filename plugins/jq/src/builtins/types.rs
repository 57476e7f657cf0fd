//! Constants and tests of type. jaq defines them by comparisons, and most functions call them.

use jaq_core::box_iter::box_once;
use jaq_core::native::v;
use jaq_json::Val;

use super::Native;

macro_rules! test {
    ($name:literal, $pattern:pat) => {
        ($name, v(0), |(_, value)| {
            box_once(Ok(Val::Bool(matches!(value, $pattern))))
        })
    };
}

pub fn natives() -> Vec<Native> {
    vec![
        ("null", v(0), |_| box_once(Ok(Val::Null))),
        ("type", v(0), |(_, value)| {
            box_once(Ok(Val::utf8_str(name(&value))))
        }),
        test!("isboolean", Val::Bool(_)),
        test!("isnumber", Val::Num(_)),
        test!("isstring", Val::TStr(_) | Val::BStr(_)),
        test!("isarray", Val::Arr(_)),
        test!("isobject", Val::Obj(_)),
    ]
}

fn name(value: &Val) -> &'static str {
    match value {
        Val::Null => "null",
        Val::Bool(_) => "boolean",
        Val::Num(_) => "number",
        Val::TStr(_) | Val::BStr(_) => "string",
        Val::Arr(_) => "array",
        Val::Obj(_) => "object",
    }
}

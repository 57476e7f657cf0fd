//! The functions that an expression can call: jaq's, and ours where jaq's would need an operating
//! system, be slow, or differ from jq's in a way that loses data.
//!
//! A name that begins with `_` serves `definitions.jq` or the rewriting of operators.

pub mod math;
pub mod paths;
mod regex;
mod text;
mod time;
mod types;

use std::cell::RefCell;

use flumewasm_sdk::time::Zone;
use jaq_core::data::HasLut;
use jaq_core::load::{self, parse::Def};
use jaq_core::native;
use jaq_core::{DataT, Lut, RunPtr};
use jaq_json::{Error, Val};
use jaq_std::ValT;
pub use regex::Regexes;

use crate::shortcut::Shortcut;

/// jaq's definitions that we replace, and in the last row those that need its optional functions.
#[rustfmt::skip]
const LEFT_OUT: &[&str] = &[
    "test", "match", "capture", "scan", "split", "splits", "sub", "gsub", "todate", "fromdate",
    "null", "type", "isboolean", "isnumber", "isstring", "isarray", "isobject", "join",
    "scan_", "capture_of_match", "@htmld", "logb", "significand", "drem", "nexttoward", "gamma",
];

/// A native function's name, arguments and code.
type Native = native::Filter<RunPtr<Data>>;

/// What the expressions of one plugin keep from event to event.
pub struct Shared {
    pub regexes: Regexes,
    zone: RefCell<Zone>,
}

impl Shared {
    pub fn new(zone: Zone) -> Self {
        let (regexes, zone) = (Regexes::default(), zone.into());
        Self { regexes, zone }
    }
}

/// What a native function can reach.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub lut: &'a Lut<Data>,
    pub shortcuts: &'a [Shortcut],
    pub shared: &'a Shared,
}

impl<'a> HasLut<'a, Data> for Context<'a> {
    fn lut(&self) -> &'a Lut<Data> {
        self.lut
    }
}

/// Tells jaq the types of values and of the context.
pub struct Data;

impl DataT for Data {
    type V<'a> = Val;
    type Data<'a> = Context<'a>;
}

/// The functions that are written in jq. Of two with one name, the later counts.
pub fn definitions() -> Vec<Def> {
    let own = load::parse(include_str!("definitions.jq"), |parser| parser.defs());
    let all = jaq_core::defs()
        .chain(jaq_std::defs())
        .chain(jaq_json::defs());
    let all = all.filter(|definition| !LEFT_OUT.contains(&definition.name));
    all.chain(own.expect("the definitions are valid")).collect()
}

/// The functions that are written in Rust. Of two with one name, the earlier counts.
pub fn natives() -> Vec<native::Fun<Data>> {
    let own = [
        math::natives,
        paths::natives,
        regex::natives,
        text::natives,
        time::natives,
        types::natives,
    ];
    let own = own
        .into_iter()
        .flat_map(|natives| natives())
        .map(native::run::<Data>);
    let jaqs = jaq_core::funs()
        .chain(jaq_std::base_funs())
        .chain(jaq_json::funs());
    own.chain(jaqs).collect()
}

fn as_str(value: &Val) -> Result<&str, Error> {
    str::from_utf8(value.try_as_utf8_bytes()?).map_err(Error::str)
}

fn as_f64(value: &Val) -> Result<f64, Error> {
    value
        .as_f64()
        .ok_or_else(|| Error::typ(value.clone(), "number"))
}

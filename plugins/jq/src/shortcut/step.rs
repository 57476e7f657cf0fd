//! Running a shortcut. Operands are worked out from left to right, as jaq would.

use std::borrow::Cow;

use jaq_core::compile::TermId;
use jaq_core::ops::{Cmp, Math};
use jaq_core::{Ctx, ValT};
use jaq_json::{Map, Val};

use crate::builtins::{Data, math, paths};

const FEW_KEYS: usize = 16;

pub enum Step {
    Input,
    Empty,
    Constant(Val),
    /// What jaq gives for the leaf with this number.
    Leaf(usize),
    /// A value, and a key.
    Index(Box<[Step; 2]>),
    /// A value, and two bounds.
    Slice(Box<[Step; 3]>),
    Text(Vec<Step>),
    Array(Vec<Step>),
    /// An object whose keys are known, and the value for each.
    Record(Map, Vec<Step>),
    Object(Vec<(Step, Step)>),
    Map(Box<Step>),
    Math(Math, Box<[Step; 2]>),
    Compare(Cmp, Box<[Step; 2]>),
    Alternative(Box<[Step; 2]>),
    Pipe(Box<[Step; 2]>),
    /// A test, and its two branches.
    If(Box<[Step; 3]>),
    /// The keys of a path, and what becomes of the value there.
    Set(Vec<Val>, Change),
    /// Paths, each an array of keys.
    Delete(Vec<Val>),
}

/// `=`, `|=`, `+=` and its like, and `//=`.
pub enum Change {
    Assign(Box<Step>),
    Update(Box<Step>),
    Math(Math, Box<Step>),
    Default(Box<Step>),
}

/// Why a step has no value.
pub enum Stop {
    /// It gives no result, as `empty` does.
    Empty,
    /// It fails, or does something else that is left to jaq.
    GiveUp,
}

type Outcome<T> = Result<T, Stop>;
type Leaves<'a> = [(TermId, Ctx<'a, Data>)];

fn or_give_up<T, E>(result: Result<T, E>) -> Outcome<T> {
    result.map_err(|_| Stop::GiveUp)
}

impl Step {
    pub fn value(&self, input: &Val, leaves: &Leaves) -> Outcome<Val> {
        self.read(input, leaves).map(Cow::into_owned)
    }

    /// The result, which is borrowed where it is a part of the input or of the expression.
    fn read<'v>(&'v self, input: &'v Val, leaves: &Leaves) -> Outcome<Cow<'v, Val>> {
        let read = |step: &'v Self| step.read(input, leaves);
        let value = |step: &Self| step.value(input, leaves);
        Ok(Cow::Owned(match self {
            Self::Input => return Ok(Cow::Borrowed(input)),
            Self::Empty => return Err(Stop::Empty),
            Self::Constant(value) => return Ok(Cow::Borrowed(value)),
            Self::Index(operands) => match (read(&operands[0])?, read(&operands[1])?) {
                (Cow::Borrowed(Val::Obj(members)), key) => {
                    let member = member(members, &key);
                    return Ok(member.map_or(Cow::Owned(Val::Null), Cow::Borrowed));
                }
                (whole, key) => or_give_up(whole.into_owned().index(&key))?,
            },
            Self::Slice(operands) => {
                let [whole, from, to] = &**operands;
                or_give_up(value(whole)?.range(Some(&*read(from)?)..Some(&*read(to)?)))?
            }
            Self::Text(parts) => text(parts, input, leaves)?,
            Self::Array(items) => array(items.iter().map(value))?,
            Self::Record(keys, values) => {
                let mut object = keys.clone();
                for (member, step) in object.values_mut().zip(values) {
                    *member = value(step)?;
                }
                Val::obj(object)
            }
            Self::Object(members) => {
                let mut object = Map::with_capacity_and_hasher(members.len(), <_>::default());
                for (key, member) in members {
                    object.insert(value(key)?, value(member)?);
                }
                Val::obj(object)
            }
            Self::Map(each) => match input {
                Val::Arr(items) => array(items.iter().map(|item| each.value(item, leaves)))?,
                Val::Obj(members) => array(members.values().map(|item| each.value(item, leaves)))?,
                _ => return Err(Stop::GiveUp),
            },
            Self::Math(op, operands) => calculate(*op, value(&operands[0])?, value(&operands[1])?)?,
            Self::Compare(op, operands) => {
                Val::Bool(op.run(&*read(&operands[0])?, &*read(&operands[1])?))
            }
            Self::Alternative(operands) => {
                return match read(&operands[0]) {
                    Ok(first) if first.as_bool() => Ok(first),
                    Ok(_) | Err(Stop::Empty) => read(&operands[1]),
                    Err(Stop::GiveUp) => Err(Stop::GiveUp),
                };
            }
            Self::Pipe(stages) => match read(&stages[0])? {
                Cow::Borrowed(between) => return stages[1].read(between, leaves),
                Cow::Owned(between) => stages[1].consume(between, leaves)?,
            },
            Self::If(parts) => return read(branch(parts, input, leaves)?),
            Self::Leaf(_) | Self::Set(..) | Self::Delete(_) => {
                self.consume(input.clone(), leaves)?
            }
        }))
    }

    /// The result for an input that nothing else needs, and that can so be changed in place.
    fn consume(&self, input: Val, leaves: &Leaves) -> Outcome<Val> {
        match self {
            Self::Input => Ok(input),
            Self::Leaf(number) => {
                let (leaf, scope) = &leaves[*number];
                let mut results = leaf.run((scope.clone(), input));
                let first = or_give_up(results.next().ok_or(Stop::Empty)?)?;
                results.next().map_or(Ok(first), |_| Err(Stop::GiveUp))
            }
            Self::Pipe(stages) => stages[1].consume(stages[0].consume(input, leaves)?, leaves),
            Self::If(parts) => branch(parts, &input, leaves)?.consume(input, leaves),
            Self::Set(path, change) => {
                let new = change.new_value(&input, path, leaves)?;
                or_give_up(paths::set(input, path, &new))
            }
            Self::Delete(targets) => or_give_up(paths::delete_all(input, targets)),
            _ => self.value(&input, leaves),
        }
    }
}

impl Change {
    fn new_value(&self, input: &Val, path: &[Val], leaves: &Leaves) -> Outcome<Val> {
        let old = || or_give_up(paths::get(input, path));
        match self {
            // An update with no result deletes.
            Self::Update(step) => or_give_up(step.consume(old()?, leaves)),
            Self::Assign(step) => step.value(input, leaves).and_then(|new| old().and(Ok(new))),
            Self::Math(op, step) => {
                let operand = step.value(input, leaves)?;
                calculate(*op, old()?, operand)
            }
            Self::Default(step) => {
                let default = step.value(input, leaves)?;
                Ok(Some(old()?).filter(Val::as_bool).unwrap_or(default))
            }
        }
    }
}

/// Among a few keys, comparing is quicker than hashing.
fn member<'v>(members: &'v Map, key: &Val) -> Option<&'v Val> {
    match key {
        Val::TStr(name) if members.len() <= FEW_KEYS => {
            let is_named =
                |key: &Val| matches!(key, Val::TStr(own) | Val::BStr(own) if own == name);
            let found = members.iter().find(|(key, _)| is_named(key));
            found.map(|(_, member)| member)
        }
        _ => members.get(key),
    }
}

fn branch<'s>(parts: &'s [Step; 3], input: &Val, leaves: &Leaves) -> Outcome<&'s Step> {
    let [test, then, otherwise] = parts;
    let holds = test.read(input, leaves)?.as_bool();
    Ok(if holds { then } else { otherwise })
}

fn calculate(op: Math, left: Val, right: Val) -> Outcome<Val> {
    or_give_up(op.run(left, right).and_then(math::checked))
}

fn array(items: impl Iterator<Item = Outcome<Val>>) -> Outcome<Val> {
    let items = items.filter(|item| !matches!(item, Err(Stop::Empty)));
    items.collect()
}

fn text(parts: &[Step], input: &Val, leaves: &Leaves) -> Outcome<Val> {
    let mut text = Vec::new();
    for part in parts {
        let mut part = part.read(input, leaves)?;
        if !matches!(*part, Val::TStr(_)) {
            part = Cow::Owned(part.into_owned().into_string());
        }
        if let Val::TStr(bytes) = &*part {
            text.extend_from_slice(bytes);
        }
    }
    Ok(Val::utf8_str(text))
}

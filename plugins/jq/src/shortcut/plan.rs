//! From a parsed expression to the steps of a shortcut.

use jaq_core::ValT;
use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::path::{Part, Path};
use jaq_json::{Map, Val};

use super::step::{Change, Step};
use crate::json;
use crate::rewrite::{Tree, literal};

/// Functions that usually give several results. As leaves they would be right, but run twice.
#[rustfmt::skip]
const GENERATORS: &[&str] = &[
    "combinations", "leaf_paths", "limit", "match", "path", "paths", "range", "recurse", "repeat",
    "scan", "skip", "splits", "while",
];

/// `None` if the expression is likely to give several results. It adds what jaq must run to
/// `leaves`. No definition may be in scope, since functions are known by their names.
pub fn plan<'a>(term: &Tree<'a>, leaves: &mut Vec<Tree<'a>>) -> Option<Step> {
    if let Some(value) = constant(term) {
        return Some(Step::Constant(value));
    }
    let known = leaves.len();
    if let Some(step) = own_step(term, leaves) {
        return Some(step);
    }
    leaves.truncate(known);
    let is_single = match term {
        Term::Call(name, _) => !GENERATORS.contains(name),
        Term::Fold(name, ..) => *name == "reduce",
        Term::TryCatch(body, _) => plan(body, &mut Vec::new()).is_some(),
        Term::BinOp(_, BinaryOp::Update, _) => true,
        Term::Var(_) | Term::Arr(_) | Term::Neg(_) | Term::Str(Some(_), _) => true,
        _ => false,
    };
    is_single.then(|| {
        leaves.push(term.clone());
        Step::Leaf(known)
    })
}

fn constant(term: &Tree) -> Option<Val> {
    match term {
        Term::Num(spelling) => Val::from_num(spelling).ok(),
        Term::Neg(inner) => (-constant(inner)?).ok(),
        Term::Call("null", args) if args.is_empty() => Some(Val::Null),
        Term::Call("true", args) if args.is_empty() => Some(Val::Bool(true)),
        Term::Call("false", args) if args.is_empty() => Some(Val::Bool(false)),
        _ => literal(term).map(Val::utf8_str),
    }
}

fn own_step<'a>(term: &Tree<'a>, leaves: &mut Vec<Tree<'a>>) -> Option<Step> {
    let mut step = |term: &Tree<'a>| plan(term, leaves);
    Some(match term {
        Term::Id => Step::Input,
        Term::Str(None, parts) => {
            let parts = parts.iter().map(|part| match part {
                StrPart::Str(text) => Some(Step::Constant(json::string(text))),
                StrPart::Char(character) => Some(Step::Constant(character.to_string().into())),
                StrPart::Term(inner) => step(inner),
            });
            Step::Text(parts.collect::<Option<_>>()?)
        }
        Term::Arr(items) => {
            let items = items.as_deref().map_or_else(Vec::new, listed);
            Step::Array(items.into_iter().map(step).collect::<Option<_>>()?)
        }
        Term::Obj(members) => {
            let members = members.iter().map(|member| match member {
                (key, Some(value)) => Some((step(key)?, step(value)?)),
                (variable @ Term::Var(name), None) => {
                    Some((Step::Constant(json::string(&name[1..])), step(variable)?))
                }
                (key, None) => Some((step(key)?, Step::Index([Step::Input, step(key)?].into()))),
            });
            object(members.collect::<Option<_>>()?)
        }
        // A `?` matters only at an error, which is jaq's to handle.
        Term::Path(start, Path(parts)) => {
            let mut path = step(start)?;
            for (part, _) in parts {
                path = match part {
                    Part::Index(key) => Step::Index([path, step(key)?].into()),
                    Part::Range(None, None) => return None,
                    Part::Range(from, to) => {
                        let open = || Some(Step::Constant(Val::Null));
                        let from = from.as_ref().map_or_else(open, &mut step)?;
                        let to = to.as_ref().map_or_else(open, &mut step)?;
                        Step::Slice([path, from, to].into())
                    }
                };
            }
            path
        }
        Term::IfThenElse(branches, otherwise) => {
            let mut rest = otherwise.as_deref().map_or(Some(Step::Input), &mut step)?;
            for (test, then) in branches.iter().rev() {
                rest = choice(step(test)?, step(then)?, rest);
            }
            rest
        }
        Term::BinOp(left, op, right) => {
            let (right, set) = (step(right)?, |change| Some(Step::Set(keys(left)?, change)));
            match op {
                BinaryOp::Pipe(Some(_)) | BinaryOp::Comma => return None,
                BinaryOp::Pipe(None) => Step::Pipe([step(left)?, right].into()),
                BinaryOp::Alt => Step::Alternative([step(left)?, right].into()),
                BinaryOp::Or => choice(step(left)?, flag(true), truth(right)),
                BinaryOp::And => choice(step(left)?, truth(right), flag(false)),
                BinaryOp::Math(op) => Step::Math(*op, [step(left)?, right].into()),
                BinaryOp::Cmp(op) => Step::Compare(*op, [step(left)?, right].into()),
                BinaryOp::Assign => set(Change::Assign(right.into()))?,
                BinaryOp::Update => set(Change::Update(right.into()))?,
                BinaryOp::UpdateMath(op) => set(Change::Math(*op, right.into()))?,
                BinaryOp::UpdateAlt => set(Change::Default(right.into()))?,
            }
        }
        Term::Call(name, args) => match (*name, &args[..]) {
            ("empty", []) => Step::Empty,
            ("not", []) => choice(Step::Input, flag(false), flag(true)),
            ("tostring", []) => Step::Text(vec![Step::Input]),
            ("select", [test]) => choice(step(test)?, Step::Input, Step::Empty),
            ("map", [each]) => Step::Map(step(each)?.into()),
            ("del", [targets]) => {
                let path = |target| keys(target).map(Val::from_iter);
                let paths = listed(targets).into_iter().map(path);
                Step::Delete(paths.collect::<Option<_>>()?)
            }
            _ => return None,
        },
        _ => return None,
    })
}

fn object(members: Vec<(Step, Step)>) -> Step {
    let keys = members.iter().filter_map(|(key, _)| match key {
        Step::Constant(key) => Some((key.clone(), Val::Null)),
        _ => None,
    });
    let keys: Map = keys.collect();
    if keys.len() < members.len() {
        return Step::Object(members);
    }
    Step::Record(keys, members.into_iter().map(|(_, value)| value).collect())
}

fn flag(value: bool) -> Step {
    Step::Constant(Val::Bool(value))
}

fn choice(test: Step, then: Step, otherwise: Step) -> Step {
    Step::If([test, then, otherwise].into())
}

fn truth(test: Step) -> Step {
    choice(test, flag(true), flag(false))
}

/// The expressions between commas.
fn listed<'t, 'a>(term: &'t Tree<'a>) -> Vec<&'t Tree<'a>> {
    match term {
        Term::BinOp(left, BinaryOp::Comma, right) => [listed(left), listed(right)].concat(),
        single => vec![single],
    }
}

/// The keys of a path that is written out, such as `.a[0].b`.
fn keys(term: &Tree) -> Option<Vec<Val>> {
    let Term::Path(start, Path(parts)) = term else {
        return None;
    };
    let keys = parts.iter().map(|(part, _)| match part {
        Part::Index(key) => constant(key),
        Part::Range(..) => None,
    });
    matches!(**start, Term::Id).then(|| keys.collect())?
}

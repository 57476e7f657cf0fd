//! Which members of its input an expression can see, so that the others need not be read.

use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::path::{Part, Path};

use crate::rewrite::{Tree, children, is_assignment, literal};

/// Their names, or `None` if it may see the input as a whole.
pub fn seen_by(term: &mut Tree) -> Option<Vec<String>> {
    let mut names = Vec::new();
    add(term, &mut names).map(|()| names)
}

fn add(term: &mut Tree, names: &mut Vec<String>) -> Option<()> {
    // The parts that are run on the same input.
    let parts = match term {
        Term::Path(start, Path(parts)) if matches!(**start, Term::Id) => {
            let (Part::Index(key), _) = parts.first()? else {
                return None;
            };
            names.push(literal(key)?);
            children(term).split_off(1)
        }
        Term::Obj(members) => {
            for (key, value) in members.iter() {
                if value.is_none() && !matches!(key, Term::Var(_)) {
                    names.push(literal(key)?);
                }
            }
            children(term)
        }
        Term::BinOp(left, BinaryOp::Pipe(None), right) => match &mut **left {
            Term::Call("select", test) => test.iter_mut().chain([&mut **right]).collect(),
            left => vec![left],
        },
        Term::BinOp(_, op, _) if is_assignment(op) => return None,
        Term::Call("null" | "true" | "false" | "empty" | "now", _) => Vec::new(),
        Term::Num(_)
        | Term::Var(_)
        | Term::Str(..)
        | Term::Arr(_)
        | Term::Neg(_)
        | Term::Path(..)
        | Term::BinOp(..)
        | Term::TryCatch(..)
        | Term::IfThenElse(_, Some(_)) => children(term),
        _ => return None,
    };
    parts.into_iter().try_for_each(|part| add(part, names))
}

//! Makes a parsed expression mean what it means to jq, where jaq would quietly differ.
//!
//! - An assignment creates the objects on its way, and keeps the order of keys.
//! - Arithmetic gives an integer where the result is whole, and fails on a division by zero.
//!
//! A regular expression that is written out is compiled here, so a bad one stops the start.

use std::mem::take;

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Pattern, Term};
use jaq_core::path::Part;

use crate::builtins::Regexes;
use crate::program::Mistake;

pub type Tree<'a> = Term<&'a str>;

/// No expression can spell this name, so none can capture it.
const OPERAND: &str = "$!operand";

pub fn rewrite<'a>(term: &mut Tree<'a>, regexes: &Regexes) -> Result<(), Mistake<'a>> {
    for child in children(term) {
        rewrite(child, regexes)?;
    }
    *term = match take(term) {
        Term::BinOp(left, op, right) => operation(*left, op, *right),
        Term::Call(name, args) => {
            let checked = check_regex(name, &args, regexes);
            checked.map_err(|problem| Mistake {
                place: name,
                problem,
            })?;
            Term::Call(name, args)
        }
        other => other,
    };
    Ok(())
}

fn operation<'a>(left: Tree<'a>, op: BinaryOp<&'a str>, right: Tree<'a>) -> Tree<'a> {
    let new_value = match op {
        BinaryOp::Math(_) => {
            let whole = Term::Call("_calculated", Vec::new());
            return binary(binary(left, op, right), BinaryOp::Pipe(None), whole);
        }
        BinaryOp::Update => return Term::Call("_update", vec![left, right]),
        BinaryOp::Assign => Term::Var(OPERAND),
        BinaryOp::UpdateMath(op) => operation(Term::Id, BinaryOp::Math(op), Term::Var(OPERAND)),
        BinaryOp::UpdateAlt => binary(Term::Id, BinaryOp::Alt, Term::Var(OPERAND)),
        _ => return binary(left, op, right),
    };
    let bind = BinaryOp::Pipe(Some(Pattern::Var(OPERAND)));
    binary(right, bind, Term::Call("_update", vec![left, new_value]))
}

pub fn is_assignment(op: &BinaryOp<&str>) -> bool {
    use BinaryOp::{Assign, Update, UpdateAlt, UpdateMath};
    matches!(op, Assign | Update | UpdateMath(_) | UpdateAlt)
}

fn binary<'a>(left: Tree<'a>, op: BinaryOp<&'a str>, right: Tree<'a>) -> Tree<'a> {
    Term::BinOp(left.into(), op, right.into())
}

fn check_regex(function: &str, args: &[Tree], regexes: &Regexes) -> Result<(), String> {
    let (pattern, flags) = match (function, args) {
        ("test" | "match" | "capture" | "scan" | "splits", [pattern, flags @ ..]) => {
            (pattern, flags.first())
        }
        ("split", [pattern, flags]) => (pattern, Some(flags)),
        ("sub" | "gsub", [pattern, _, flags @ ..]) => (pattern, flags.first()),
        _ => return Ok(()),
    };
    match (literal(pattern), flags.map_or(Some(String::new()), literal)) {
        (Some(pattern), Some(flags)) => regexes.get(&pattern, flags.parse()?).map(drop),
        _ => Ok(()),
    }
}

/// The text of a string with nothing interpolated.
pub fn literal(term: &Tree) -> Option<String> {
    let Term::Str(None, parts) = term else {
        return None;
    };
    let text = |part: &StrPart<&str, _>| match part {
        StrPart::Str(text) => Some((*text).to_owned()),
        StrPart::Char(character) => Some(character.to_string()),
        StrPart::Term(_) => None,
    };
    parts.iter().map(text).collect()
}

/// The expressions directly inside one. Of a path, the first is what it starts from.
pub fn children<'t, 'a>(term: &'t mut Tree<'a>) -> Vec<&'t mut Tree<'a>> {
    let mut found = Vec::new();
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Break(_) | Term::Var(_) => {}
        Term::Str(_, parts) => found.extend(parts.iter_mut().filter_map(|part| match part {
            StrPart::Term(inner) => Some(inner),
            _ => None,
        })),
        Term::Arr(items) => found.extend(items.as_deref_mut()),
        Term::Obj(members) => {
            for (key, value) in members {
                found.push(key);
                found.extend(value);
            }
        }
        Term::Neg(inner) | Term::Label(_, inner) => found.push(inner),
        Term::BinOp(left, op, right) => {
            found.extend([&mut **left, right]);
            if let BinaryOp::Pipe(Some(pattern)) = op {
                add_keys(pattern, &mut found);
            }
        }
        Term::Fold(_, source, pattern, args) => {
            found.push(source);
            add_keys(pattern, &mut found);
            found.extend(args);
        }
        Term::TryCatch(body, handler) => {
            found.push(body);
            found.extend(handler.as_deref_mut());
        }
        Term::IfThenElse(branches, otherwise) => {
            found.extend(branches.iter_mut().flat_map(|(test, then)| [test, then]));
            found.extend(otherwise.as_deref_mut());
        }
        Term::Def(definitions, rest) => {
            found.extend(
                definitions
                    .iter_mut()
                    .map(|definition| &mut definition.body),
            );
            found.push(rest);
        }
        Term::Call(_, args) => found.extend(args),
        Term::Path(start, path) => {
            found.push(start);
            for (part, _) in &mut path.0 {
                match part {
                    Part::Index(index) => found.push(index),
                    Part::Range(from, to) => found.extend(from.iter_mut().chain(to)),
                }
            }
        }
    }
    found
}

/// The keys in a destructuring pattern are expressions too.
fn add_keys<'t, 'a>(pattern: &'t mut Pattern<&'a str>, found: &mut Vec<&'t mut Tree<'a>>) {
    match pattern {
        Pattern::Var(_) => {}
        Pattern::Arr(items) => {
            for item in items {
                add_keys(item, found);
            }
        }
        Pattern::Obj(members) => {
            for (key, inner) in members {
                found.push(key);
                add_keys(inner, found);
            }
        }
    }
}

//! A faster way through the parts of an expression that give at most one result.
//!
//! jaq makes an iterator for every step, and builds an object by adding objects of one member.
//! Most reshaping needs neither, so such a part becomes a tree of [`Step`]s, which are plain calls.
//!
//! - jaq alone defines the language. At an error or a second result a shortcut gives up, and jaq
//!   runs that part from its start. So an expression that writes to the log gets no shortcuts.
//! - A shortcut hands functions and variables to jaq, as its *leaves*.
//! - It holds on to its input for that second run, so an update copies it once. There is none in a
//!   loop or an argument, where that could take quadratic time or a path could be wanted.

mod plan;
mod step;

use jaq_core::box_iter::box_once;
use jaq_core::load::Arena;
use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::native::{self, Fun};
use jaq_core::{Bind, Cv, ValXs};
use jaq_json::Val;
use jaq_std::ValT;
use step::{Step, Stop};

use crate::builtins::Data;
use crate::rewrite::{Tree, children, is_assignment};

/// The function that takes a shortcut: `!shortcut(original; leaf; …; number)`.
const CALL: &str = "!shortcut";
const LOGGING: &[&str] = &[
    "debug",
    "debug_empty",
    "stderr",
    "stderr_empty",
    "halt_error",
];

pub struct Shortcut {
    step: Step,
    leaves: usize,
}

/// Replaces parts of an expression with calls of the shortcuts that it returns.
pub fn insert<'a>(term: &mut Tree<'a>, arena: &'a Arena) -> Vec<Shortcut> {
    let mut shortcuts = Vec::new();
    if !logs(term) {
        replace(term, arena, &mut shortcuts);
    }
    shortcuts
}

fn logs(term: &mut Tree) -> bool {
    matches!(term, Term::Call(name, _) if LOGGING.contains(name))
        || children(term).into_iter().any(logs)
}

fn replace<'a>(term: &mut Tree<'a>, arena: &'a Arena, shortcuts: &mut Vec<Shortcut>) {
    let mut leaves = Vec::new();
    match plan::plan(term, &mut leaves) {
        // These gain nothing, and `{a}` or `{$a}` must keep its key as it is written.
        None | Some(Step::Input | Step::Constant(_) | Step::Leaf(_)) => {
            replace_inside(term, arena, shortcuts);
        }
        Some(step) => {
            for leaf in &mut leaves {
                replace_inside(leaf, arena, shortcuts);
            }
            let number = Term::Num(arena.alloc(shortcuts.len().to_string()).as_str());
            shortcuts.push(Shortcut {
                step,
                leaves: leaves.len(),
            });
            let args = [std::mem::take(term)].into_iter().chain(leaves);
            *term = Term::Call(CALL, args.chain([number]).collect());
        }
    }
}

fn replace_inside<'a>(term: &mut Tree<'a>, arena: &'a Arena, shortcuts: &mut Vec<Shortcut>) {
    let parts = match term {
        Term::BinOp(_, op, value) if is_assignment(op) => vec![&mut **value],
        Term::BinOp(left, BinaryOp::Pipe(_), right) => vec![&mut **left, right],
        Term::Call(..) | Term::Def(..) | Term::Fold(..) | Term::Label(..) => Vec::new(),
        _ => children(term),
    };
    for part in parts {
        replace(part, arena, shortcuts);
    }
}

/// [`CALL`], with as many arguments as each of these needs.
pub fn natives(shortcuts: &[Shortcut]) -> impl Iterator<Item = Fun<Data>> {
    shortcuts.iter().map(|shortcut| {
        let mut args = vec![Bind::Fun(()); 1 + shortcut.leaves];
        args.push(Bind::Var(()));
        native::run::<Data>((CALL, args.into(), take))
    })
}

fn take<'a>((mut context, input): Cv<'a, Data>) -> ValXs<'a, Val> {
    let number = context.pop_var().as_isize().expect("it is a number");
    let shortcut = &context.data().shortcuts[number as usize];
    let mut leaves: Vec<_> = (0..shortcut.leaves).map(|_| context.pop_fun()).collect();
    leaves.reverse();
    match shortcut.step.value(&input, &leaves) {
        Ok(result) => box_once(Ok(result)),
        Err(Stop::Empty) => Box::new(std::iter::empty()),
        Err(Stop::GiveUp) => {
            let (original, scope) = context.pop_fun();
            original.run((scope, input))
        }
    }
}

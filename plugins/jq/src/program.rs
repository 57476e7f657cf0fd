//! One setting's expression: compiling it, running it, and saying what went wrong where.

use std::fmt::Display;

use flumewasm_sdk::Refusal;
use jaq_core::compile::Undefined;
use jaq_core::load::lex::Token;
use jaq_core::load::parse::{Def, Term};
use jaq_core::load::{self, Arena, File, Lexer, Loader, Parser};
use jaq_core::{Compiler, Ctx, Exn, Filter, Vars};
use jaq_json::Val;

use crate::builtins::{self, Context, Data, Shared};
use crate::members;
use crate::rewrite::rewrite;
use crate::shortcut::{self, Shortcut};

const HEADERS: &str = "$headers";
/// jaq loads only text, so the rewritten expression goes in as a function of this name.
const MAIN: &str = "_main";
/// How many characters of the code a message quotes.
const QUOTED: usize = 24;
/// jaq's errors quote whole values, so only this many characters of each end are kept.
const REASON_ENDS: usize = 100;

pub struct Program {
    setting: String,
    filter: Filter<Data>,
    shortcuts: Vec<Shortcut>,
    members: Option<Vec<String>>,
    reads_headers: bool,
}

/// What an expression runs on.
#[derive(Clone)]
pub struct Input<'a> {
    pub body: Val,
    pub headers: Val,
    pub shared: &'a Shared,
}

/// Why an expression cannot run.
pub struct Mistake<'a> {
    /// The part of the code that is to blame.
    pub place: &'a str,
    pub problem: String,
}

impl Program {
    pub fn compile(setting: &str, code: &str, shared: &Shared) -> Result<Self, Refusal> {
        let refusal = |Mistake { place, problem }| {
            let place = locate(code, place);
            Refusal::new(setting, format_args!("has a mistake {place}: {problem}"))
        };
        let arena = Arena::default();
        let mut term = parse(code).map_err(refusal)?;
        let members = members::seen_by(&mut term);
        let shortcuts = shortcut::insert(&mut term, &arena);
        rewrite(&mut term, &shared.regexes).map_err(refusal)?;
        Ok(Self {
            setting: setting.to_owned(),
            filter: compile(code, term, &shortcuts).map_err(refusal)?,
            shortcuts,
            members,
            reads_headers: code.contains(HEADERS),
        })
    }

    /// The members of the body that it can see, or `None` if it may see the whole.
    pub fn members(&self) -> Option<&[String]> {
        self.members.as_deref()
    }

    pub fn reads_headers(&self) -> bool {
        self.reads_headers
    }

    /// The results, of which an error is a dead letter's reason.
    pub fn run<'a>(&'a self, input: Input<'a>) -> impl Iterator<Item = Result<Val, String>> + 'a {
        let context = Context {
            lut: &self.filter.lut,
            shortcuts: &self.shortcuts,
            shared: input.shared,
        };
        let context = Ctx::<Data>::new(context, Vars::new([input.headers]));
        let results = self.filter.id.run((context, input.body));
        results.map(|result| result.map_err(|why| self.failure(why)))
    }

    fn failure(&self, why: Exn<Val>) -> String {
        match why.get_err().map(|error| error.into_val()) {
            Ok(Val::TStr(text)) => self.blame(format_args!("failed: {}", jaq_json::bstr(&*text))),
            Ok(value) => self.blame(format_args!("failed: {value}")),
            Err(_) => self.blame("halted"),
        }
    }

    /// A dead letter's reason. The problem continues a sentence that begins with the setting.
    pub fn blame(&self, problem: impl Display) -> String {
        let mut problem = problem.to_string();
        let head = problem.char_indices().nth(REASON_ENDS);
        let tail = problem.char_indices().nth_back(REASON_ENDS);
        if let (Some((head, _)), Some((tail, _))) = (head, tail)
            && head < tail
        {
            problem.replace_range(head..tail, "…");
        }
        format!("`{}` {problem}", self.setting)
    }
}

fn compile<'a>(
    code: &'a str,
    body: Term<&'a str>,
    shortcuts: &[Shortcut],
) -> Result<Filter<Data>, Mistake<'a>> {
    let main = Def {
        name: MAIN,
        args: Vec::new(),
        body,
    };

    let arena = Arena::default();
    let mut definitions: Vec<Def<&str>> = builtins::definitions();
    definitions.push(main);
    let loader = Loader::new(definitions);
    let modules = loader.load(
        &arena,
        File {
            code: MAIN,
            path: (),
        },
    );
    let modules = modules.expect("a name alone is a program");
    let mut natives = builtins::natives();
    natives.extend(shortcut::natives(shortcuts));
    let natives: Vec<(&str, _, _)> = natives;
    let compiler = Compiler::default().with_funs(natives);
    let compiled = compiler.with_global_vars([HEADERS]).compile(modules);
    compiled.map_err(|mut errors| {
        let (name, kind) = errors.remove(0).1.remove(0);
        Mistake {
            place: &code[load::span(code, name)],
            problem: undefined(name, &kind),
        }
    })
}

fn parse(code: &str) -> Result<Term<&str>, Mistake<'_>> {
    let expected = |what: &str, place| Mistake {
        place,
        problem: format!("expected {what}"),
    };
    let tokens = Lexer::new(code).lex().map_err(|errors| {
        let (what, place) = &errors[0];
        expected(what.as_str(), *place)
    })?;
    Parser::new(&tokens)
        .parse(|parser| parser.term())
        .map_err(|errors| {
            let (what, found) = &errors[0];
            let what = match what {
                load::parse::Expect::Nothing => "an operator or the end",
                load::parse::Expect::Term => "an expression",
                other => other.as_str(),
            };
            expected(what, Token::opt_as_str(*found, code))
        })
}

fn undefined(name: &str, kind: &Undefined) -> String {
    match (name, kind) {
        ("env" | "$ENV" | "input" | "inputs" | "input_filename", _) => {
            format!("there is no {name}, since an expression sees only its event and {HEADERS}")
        }
        (_, Undefined::Filter(0)) => format!(
            "there is no function {name} with no arguments; a field is .{name}, and text is \"{name}\""
        ),
        (_, Undefined::Filter(1)) => format!("there is no function {name} with 1 argument"),
        (_, Undefined::Filter(count)) => {
            format!("there is no function {name} with {count} arguments")
        }
        _ => format!("there is no {} {name}", kind.as_str()),
    }
}

/// Says where in `code` its part `place` begins.
fn locate(code: &str, place: &str) -> String {
    let (before, after) = code.split_at(load::span(code, place).start);
    let Some(rest) = after.lines().next().filter(|_| !after.trim().is_empty()) else {
        return "at its end".to_owned();
    };
    let quoted: String = rest.chars().take(QUOTED).collect();
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    if code.contains('\n') {
        let line = before.matches('\n').count() + 1;
        format!("at its line {line}, column {column} ({quoted})")
    } else {
        format!("at column {column} ({quoted})")
    }
}

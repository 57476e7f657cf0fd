//! Setting and deleting by path as jq does. jaq's own way fails on a missing parent, and moves an
//! object's last key into the place of one that it deletes.

use std::iter::{empty, once};

use jaq_core::box_iter::box_once;
use jaq_core::native::v;
use jaq_core::path::Opt;
use jaq_core::{Bind, Cv, ValT as _};
use jaq_json::{Error, Map, Rc, Val, ValR, ValX};
use jaq_std::ValT as _;

use super::{Data, Native};

/// The highest index to which an assignment pads an array with nulls.
const MAX_PADDING: usize = 1_000_000;

pub fn natives() -> Vec<Native> {
    vec![
        (
            "_update_paths",
            [Bind::Var(()), Bind::Fun(())].into(),
            |cv| box_once(update(cv)),
        ),
        ("_delete_paths", v(1), |(mut context, root)| {
            let paths = context.pop_var();
            box_once(
                items(&paths)
                    .map_err(Into::into)
                    .and_then(|paths| delete_all(root, paths)),
            )
        }),
    ]
}

fn items(array: &Val) -> Result<&[Val], Error> {
    match array {
        Val::Arr(items) => Ok(items),
        other => Err(Error::typ(other.clone(), "array")),
    }
}

pub fn get(root: &Val, path: &[Val]) -> ValR {
    path.iter().try_fold(root.clone(), Val::index)
}

/// Gives each path the first result of a function of its value, and deletes those that get none.
fn update<'a>((mut context, mut root): Cv<'a, Data>) -> ValX<'a> {
    let ((function, scope), paths) = (context.pop_fun(), context.pop_var());
    let mut emptied = Vec::new();
    for path in items(&paths)? {
        let old = get(&root, items(path)?)?;
        match function.run((scope.clone(), old)).next() {
            Some(new) => root = set(root, items(path)?, &new?)?,
            None => emptied.push(path.clone()),
        }
    }
    delete_all(root, &emptied)
}

pub fn set<'a>(parent: Val, path: &[Val], new: &Val) -> ValX<'a> {
    let Some((key, rest)) = path.split_first() else {
        return Ok(new.clone());
    };
    let mut parent = match (parent, key) {
        (Val::Null, Val::TStr(_)) => Val::obj(Map::default()),
        (Val::Null, _) => Val::Arr(Rc::default()),
        (parent, _) => parent,
    };
    if let Val::Arr(items) = &mut parent
        && let Some(Ok(index)) = key.as_isize().map(usize::try_from)
        && (items.len()..=MAX_PADDING).contains(&index)
    {
        Rc::make_mut(items).resize(index + 1, Val::Null);
    }
    parent.map_index(key, Opt::Essential, |old| once(set(old, rest, new)))
}

/// Every path means what it meant before any was deleted.
pub fn delete_all<'a>(root: Val, paths: &[Val]) -> ValX<'a> {
    let mut plain = Vec::new();
    for path in paths {
        resolve(&root, items(path)?, Vec::new(), &mut plain)?;
    }
    plain.sort();
    plain.dedup();
    plain
        .iter()
        .rev()
        .try_fold(root, |root, path| delete(root, path))
}

/// Adds the paths that `path` stands for, with no slices and no indexes from the end. A path that
/// leads nowhere stands for none.
fn resolve(
    value: &Val,
    path: &[Val],
    mut taken: Vec<Val>,
    found: &mut Vec<Vec<Val>>,
) -> Result<(), Error> {
    let key = match (value, path.first()) {
        (_, None) => {
            found.push(taken);
            return Ok(());
        }
        (Val::Null, _) => return Ok(()),
        (Val::Arr(items), Some(slice @ Val::Obj(_))) if path.len() == 1 => {
            let indexes: Val = (0..items.len()).map(Val::from).collect();
            for index in indexes.index(slice)?.values() {
                resolve(value, &[index?], taken.clone(), found)?;
            }
            return Ok(());
        }
        (Val::Arr(items), Some(key)) if let Some(index) = key.as_isize() => {
            let length = items.len() as isize;
            if !(-length..length).contains(&index) {
                return Ok(());
            }
            Val::from(index.rem_euclid(length))
        }
        (_, Some(key)) => key.clone(),
    };
    let child = value.clone().index(&key)?;
    taken.push(key);
    resolve(&child, &path[1..], taken, found)
}

fn delete<'a>(parent: Val, path: &[Val]) -> ValX<'a> {
    match (parent, path) {
        (_, []) => Ok(Val::Null),
        (Val::Obj(mut members), [key]) => {
            Rc::make_mut(&mut members).shift_remove(key);
            Ok(Val::Obj(members))
        }
        (parent, [key]) => parent.map_index(key, Opt::Essential, |_| empty()),
        (parent, [key, rest @ ..]) => {
            parent.map_index(key, Opt::Essential, |child| once(delete(child, rest)))
        }
    }
}

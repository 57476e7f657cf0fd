//! The paths that a plugin asks for, merged into a tree so that an object is read once for all.

const MAX_PATHS: usize = 64;
const MAX_PATH_BYTES: usize = 1024;
const LENGTH_CLASSES: usize = 16;

/// Paths such as `ts`, `items[0].id` and `labels["app.name"]`.
pub struct Paths {
    /// The first stands for the document.
    pub(super) nodes: Vec<Node>,
    count: usize,
    levels: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Step<'a> {
    Name(&'a str),
    Index(usize),
}

/// A value that a path ends at or goes through.
#[derive(Default)]
pub(super) struct Node {
    /// A bit for each path that ends here.
    pub ending: u64,
    /// The members that paths go on to, each with its node. There are at most 64.
    pub members: Vec<(Box<[u8]>, usize)>,
    /// The same for the items of an array.
    pub items: Vec<(usize, usize)>,
    /// A bit for each of `members`, by the length of its name, so that most names take one test.
    by_length: [u64; LENGTH_CLASSES],
}

impl Node {
    /// A bit for each of `members` whose name may be this long.
    #[inline(always)]
    pub fn candidates(&self, length: usize) -> u64 {
        self.by_length[length % LENGTH_CLASSES]
    }

    /// The node that `step` leads to, which is `new` if there was none.
    fn child(&mut self, step: Step<'_>, new: usize) -> usize {
        match step {
            Step::Name(name) => {
                if let Some((_, node)) = self.members.iter().find(|it| *it.0 == *name.as_bytes()) {
                    return *node;
                }
                self.by_length[name.len() % LENGTH_CLASSES] |= 1 << self.members.len();
                self.members.push((name.as_bytes().into(), new));
            }
            Step::Index(index) => {
                if let Some((_, node)) = self.items.iter().find(|it| it.0 == index) {
                    return *node;
                }
                self.items.push((index, new));
            }
        }
        new
    }
}

impl Paths {
    /// Fails with a reason for the plugin's author.
    pub fn new(paths: &[impl AsRef<str>]) -> Result<Self, String> {
        let count = paths.len();
        if count > MAX_PATHS {
            return Err(format!(
                "{count} JSON paths are too many; ask for at most {MAX_PATHS} at once"
            ));
        }
        let (mut nodes, mut levels) = (vec![Node::default()], 0);
        for (place, path) in paths.iter().map(AsRef::as_ref).enumerate() {
            if path.len() > MAX_PATH_BYTES {
                return Err(format!(
                    "the JSON path that begins \"{path:.40}\" is over {MAX_PATH_BYTES} bytes long"
                ));
            }
            let steps = steps(path).ok_or_else(|| {
                format!(
                    "{path:?} is not a JSON path: dotted names and indexes, such as items[0].id"
                )
            })?;
            let names = steps.iter().take_while(|it| matches!(it, Step::Name(_)));
            levels = levels.max(names.count());
            let mut node = 0;
            for step in steps {
                let new = nodes.len();
                node = nodes[node].child(step, new);
                if node == new {
                    nodes.push(Node::default());
                }
            }
            nodes[node].ending |= 1 << place;
        }
        Ok(Self {
            nodes,
            count,
            levels,
        })
    }

    /// How many numbers the answer has for each event.
    pub fn numbers_per_event(&self) -> usize {
        2 * (1 + self.count)
    }

    /// The most names in a row with which a path begins.
    pub(super) fn levels(&self) -> usize {
        self.levels
    }
}

fn steps(path: &str) -> Option<Vec<Step<'_>>> {
    let (first, mut rest) = match path.strip_prefix('$') {
        Some(rest) if rest.starts_with(['.', '[']) => step(rest)?,
        _ if path.starts_with('[') => step(path)?,
        _ => name(path)?,
    };
    let mut steps = vec![first];
    while !rest.is_empty() {
        let (next, after) = step(rest)?;
        steps.push(next);
        rest = after;
    }
    Some(steps)
}

fn step(text: &str) -> Option<(Step<'_>, &str)> {
    let Some(inside) = text.strip_prefix('[') else {
        return name(text.strip_prefix('.')?);
    };
    let quoted = |closing: &str| inside[1..].split_once(closing);
    let (name, rest) = match inside.as_bytes().first()? {
        b'"' => quoted("\"]")?,
        b'\'' => quoted("']")?,
        _ => {
            let (index, rest) = inside.split_once(']')?;
            return Some((Step::Index(index.parse().ok()?), rest));
        }
    };
    Some((Step::Name(name), rest))
}

fn name(text: &str) -> Option<(Step<'_>, &str)> {
    let (name, rest) = text.split_at(text.find(['.', '[', ']']).unwrap_or(text.len()));
    (!name.is_empty()).then_some((Step::Name(name), rest))
}

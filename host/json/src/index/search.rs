//! Follows paths through one document: along its entries where members are listed, and otherwise by
//! reading the value again.

use std::mem;

use super::BYTES_PER_TURN;
use super::document::{Entry, MARK, entry_at};
use super::paths::{Node, Paths};
use crate::scan;
use crate::text::unescape_lossily;

pub(super) struct Search<'a, F> {
    nodes: &'a [Node],
    /// Per node, where its value starts, from when its parent is read until it is visited.
    starts: Vec<Option<usize>>,
    name: String,
    go_on: F,
    /// Bytes since `go_on` was last called.
    read: usize,
}

impl<'a, E, F: FnMut() -> Result<(), E>> Search<'a, F> {
    pub fn new(paths: &'a Paths, go_on: F) -> Self {
        Self {
            nodes: &paths.nodes,
            starts: vec![None; paths.nodes.len()],
            name: String::new(),
            go_on,
            read: 0,
        }
    }

    /// Notes that so many bytes are about to be read.
    #[inline]
    pub fn count(&mut self, bytes: usize) -> Result<(), E> {
        self.read += bytes;
        if self.read >= BYTES_PER_TURN {
            self.read = 0;
            (self.go_on)()?;
        }
        Ok(())
    }

    /// Fills in the spans of the document that ends `entries`, and of the paths that it has.
    #[inline]
    pub fn run(&mut self, body: &[u8], entries: &[Entry], spans: &mut [[u32; 2]]) -> Result<(), E> {
        let root = entries[entries.len() - 1];
        spans[0] = [root.start, root.end];
        self.visit(&self.nodes[0], body, entries, &mut spans[1..])
    }

    /// The last of `entries` is the value of `node`.
    #[inline(always)]
    fn visit(
        &mut self,
        node: &Node,
        body: &[u8],
        entries: &[Entry],
        spans: &mut [[u32; 2]],
    ) -> Result<(), E> {
        let own = entries.len() - 1;
        let value = entries[own];
        for path in bits(node.ending) {
            spans[path] = [value.start, value.end];
        }
        if node.members.is_empty() && node.items.is_empty() {
            Ok(())
        } else if value.inside > 0 {
            let inside = &entries[own - usize::from(value.inside)..own];
            self.search_listed(node, body, inside, spans)
        } else {
            self.search_text(node, body, value, spans)
        }
    }

    fn search_listed(
        &mut self,
        node: &Node,
        body: &[u8],
        mut entries: &[Entry],
        spans: &mut [[u32; 2]],
    ) -> Result<(), E> {
        let mut missing = ((1_u128 << node.members.len()) - 1) as u64;
        while missing != 0
            && let Some(entry) = entries.last()
        {
            let key = entry.key as usize;
            let name = match entry.name_length {
                Entry::ODD_NAME => self.name_at(body, key),
                length => &body[key + 1..][..length.into()],
            };
            if let Some(member) = named(node, name, missing) {
                missing &= !(1 << member);
                self.visit(&self.nodes[node.members[member].1], body, entries, spans)?;
            }
            entries = &entries[..entries.len() - 1 - usize::from(entry.inside)];
        }
        Ok(())
    }

    #[inline(never)]
    fn search_text(
        &mut self,
        node: &Node,
        body: &[u8],
        value: Entry,
        spans: &mut [[u32; 2]],
    ) -> Result<(), E> {
        self.count(((value.end & !MARK) - value.start) as usize)?;
        self.find_children(node, body, value.start as usize);
        let members = node.members.iter().map(|member| member.1);
        for child in members.chain(node.items.iter().map(|item| item.1)) {
            let start = mem::take(&mut self.starts[child]);
            if let Some(entry) = start.and_then(|start| entry_at(body, start)) {
                self.visit(&self.nodes[child], body, &[entry], spans)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn find_children(&mut self, node: &Node, body: &[u8], start: usize) {
        let mut index = 0;
        let last_index = node.items.iter().map(|item| item.0).max();
        scan::members(body, start, |key, value| {
            let child = if key.is_empty() {
                // Nothing behind the last item that is wanted needs to be read.
                last_index.filter(|&last| index <= last)?;
                let item = node.items.iter().find(|item| item.0 == index);
                index += 1;
                item.map(|item| item.1)
            } else {
                let member = named(node, self.name_at(body, key.start), u64::MAX);
                member.map(|member| node.members[member].1)
            };
            if let Some(child) = child {
                self.starts[child] = Some(value.start);
            }
            Some(())
        });
    }

    /// The name whose opening quote is at `key`, with its escapes decoded.
    #[inline(never)]
    fn name_at<'b>(&'b mut self, body: &'b [u8], key: usize) -> &'b [u8] {
        let end = scan::plain_text(body, key + 1);
        if body[end] == b'"' {
            return &body[key + 1..end];
        }
        let written = scan::string(body, key).map(|end| &body[key + 1..end - 1]);
        let written = String::from_utf8_lossy(written.unwrap_or_default());
        unescape_lossily(&written, &mut self.name);
        self.name.as_bytes()
    }
}

/// Which of the members of `node` whose bits are in `among` has this name.
#[inline(always)]
fn named(node: &Node, name: &[u8], among: u64) -> Option<usize> {
    bits(node.candidates(name.len()) & among).find(|&member| {
        let wanted = &*node.members[member].0;
        wanted.first() == name.first() && wanted == name
    })
}

/// The places of the bits that are set.
#[inline(always)]
fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(place)
    })
}

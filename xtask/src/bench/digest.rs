//! A fingerprint of which lines lie in which directories, whatever their order and files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::read::MultiGzDecoder;
use flumewasm_harness::Scratch;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Lines {
    count: u64,
    /// The sum of the squares of their checksums. A plain sum of CRCs lets changes cancel out.
    sum: u64,
}

impl Lines {
    fn add(&mut self, line: &[u8]) {
        self.count += 1;
        let checksum = u64::from(crc32fast::hash(line));
        self.sum = self.sum.wrapping_add(checksum * checksum);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Digest(BTreeMap<String, Lines>);

impl Digest {
    pub fn add(&mut self, directory: String, line: &[u8]) {
        self.0.entry(directory).or_default().add(line);
    }

    /// Of the published text and gzip files under `root`.
    pub fn of(scratch: &Scratch, root: &str) -> Result<Self> {
        let mut digest = Self::default();
        for file in scratch.published(root) {
            let directory = file.parent().context("a file has a directory")?;
            let directory = directory.strip_prefix(scratch.path(root))?.display();
            let lines = digest.0.entry(directory.to_string()).or_default();
            each_line(&file, |line| {
                lines.add(line);
                Ok(())
            })?;
        }
        Ok(digest)
    }

    pub fn lines(&self) -> u64 {
        self.0.values().map(|lines| lines.count).sum()
    }

    /// Requires exactly `copies` of each line of `expected`, and nothing else.
    pub fn require(&self, copies: u32, expected: &Self) -> Result<()> {
        let copies = u64::from(copies);
        for directory in self.0.keys().chain(expected.0.keys()) {
            let lines = |digest: &Self| digest.0.get(directory).copied().unwrap_or_default();
            let (found, once) = (lines(self), lines(expected));
            let (count, wanted) = (found.count, once.count * copies);
            if count != wanted {
                bail!("`{directory}` has {count} lines and should have {wanted}");
            } else if found.sum != once.sum.wrapping_mul(copies) {
                bail!("`{directory}` has the right number of lines, but not the right lines");
            }
        }
        Ok(())
    }
}

/// Shows `visit` each line of a text or gzip file, without its line feed.
pub fn each_line(path: &Path, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let file = File::open(path).with_context(|| format!("opening {}", path.display()))?;
    let text: Box<dyn Read> = match path.extension() {
        Some(extension) if extension == "gz" => Box::new(MultiGzDecoder::new(file)),
        _ => Box::new(file),
    };
    let (mut text, mut line) = (BufReader::with_capacity(1 << 18, text), Vec::new());
    while text.read_until(b'\n', &mut line)? > 0 {
        let whole = line.strip_suffix(b"\n");
        visit(whole.with_context(|| format!("{} is torn", path.display()))?)?;
        line.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(files: &[(&str, &str)]) -> Result<()> {
        let (scratch, mut expected) = (Scratch::new(), Digest::default());
        for (directory, line) in [("a", "one"), ("a", "two"), ("b", "three")] {
            expected.add(directory.into(), line.as_bytes());
        }
        for (name, text) in files {
            scratch.write(format!("out/{name}"), text);
        }
        Digest::of(&scratch, "out")?.require(1, &expected)
    }

    #[test]
    fn order_and_file_names_do_not_matter() {
        judge(&[("a/1", "two\n"), ("a/2", "one\n"), ("b/x", "three\n")]).unwrap();
    }

    #[test]
    fn a_lost_doubled_changed_misplaced_or_torn_line_is_noticed() {
        for wrong in ["one\n", "one\none\ntwo\n", "one\ntwO\n", "one\ntwo"] {
            assert!(judge(&[("a/1", wrong), ("b/1", "three\n")]).is_err());
        }
        assert!(judge(&[("a/1", "one\nthree\n"), ("b/1", "two\n")]).is_err());
        assert!(judge(&[("a/1", "one\ntwo\n"), ("b/1", "three\n"), ("c/1", "x\n")]).is_err());
    }
}

//! Where a run begins: at the stored positions or, the first time, at Flume's or at the end.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use flumewasm_config::model::files::StartAt;
use flumewasm_event::{Misconfigured, Position};
use serde::Deserialize;

use super::siblings::Siblings;
use super::{Stray, Tailer};
use crate::feed::{self, Halt};
use crate::mark::{FileId, Mark, Stamp};
use crate::names;

/// The key of a position that only says that there has been a run, should no file have one.
const STARTED: &str = "(started)";

#[derive(Deserialize)]
struct FlumePosition {
    inode: u64,
    pos: u64,
    file: PathBuf,
}

impl Tailer<'_> {
    /// All that a first run decides is stored in one reading, so a crash cannot leave half of it.
    pub(super) fn restore(&mut self) -> Result<(), Halt> {
        let settings = &self.source.settings;
        let positions = self.feed.intake.positions();
        let is_first_run = positions.is_empty();
        self.recall(positions)?;
        let flume_file = settings.flume_position_file.as_ref();
        if let Some(path) = flume_file.filter(|_| is_first_run) {
            self.take_over(path)?;
        }
        let inherited: std::collections::HashSet<u64> =
            self.strays.iter().map(|stray| stray.mark.inode).collect();
        self.reconcile();
        if is_first_run && settings.start_at == StartAt::End {
            for (id, file) in &mut self.files {
                if !inherited.contains(&id.inode) {
                    (file
                        .open(*id)
                        .and_then(|content| skip_to_end(&mut file.mark, &content)))
                    .with_context(|| format!("cannot find the end of {:?}", file.path))?;
                    self.feed.record(&file.key, Some(file.mark.position()));
                }
            }
        }
        if flume_file.is_some() || settings.start_at == StartAt::End {
            self.feed.record(STARTED, Some(Position::default()));
        }
        self.feed.flush().map(drop)
    }

    /// Stored positions are strays until a scan finds their files.
    pub(super) fn recall(
        &mut self,
        positions: impl IntoIterator<Item = (String, Position)>,
    ) -> anyhow::Result<()> {
        for (key, position) in positions.into_iter().filter(|(key, _)| key != STARTED) {
            let mark = Mark::parse(&key, &position)?;
            self.strays.push(Stray::new(key, mark, position.offset));
        }
        Ok(())
    }

    fn take_over(&mut self, path: &Path) -> anyhow::Result<()> {
        let (text, saved) = match fs::read(path).and_then(|text| Ok((text, fs::metadata(path)?))) {
            Ok((text, metadata)) => (text, Stamp::of(&metadata).modified),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(error) => anyhow::bail!("cannot read Flume's position file {path:?}: {error}"),
        };
        if text.trim_ascii().is_empty() {
            return Ok(());
        }
        let positions: Vec<FlumePosition> = serde_json::from_slice(&text).map_err(|error| {
            Misconfigured(format!(
                "Flume's position file {path:?} is damaged: {error}; \
                 mend it, or delete it to read every file from its beginning"
            ))
        })?;
        let mut siblings = Siblings::default();
        for FlumePosition { inode, pos, file } in positions {
            let Some((now_at, metadata)) = siblings.locate(&file, inode) else {
                continue;
            };
            let id = FileId::of(&metadata);
            let mut mark = Mark::start(id);
            // Otherwise the inode has been reused, or the file truncated, since Flume stopped.
            if id.born.is_none_or(|born| born <= saved) && metadata.len() >= pos {
                (feed::open(&now_at).and_then(|content| mark.seek(&content, pos)))
                    .with_context(|| format!("cannot read {now_at:?}"))?;
            }
            let (key, offset) = (names::text(&file), mark.offset);
            self.feed.record(&key, Some(mark.position()));
            self.strays.push(Stray::new(key, mark, offset));
        }
        let (source, files) = (self.feed.intake.name(), self.strays.len());
        tracing::info!(source, files, "going on from Flume's positions in {path:?}");
        Ok(())
    }
}

fn skip_to_end(mark: &mut Mark, file: &fs::File) -> io::Result<()> {
    mark.seek(file, u64::MAX)?;
    if let Some(last) = mark.offset.checked_sub(1) {
        let mut byte = [0];
        file.read_exact_at(&mut byte, last)?;
        mark.mid_line = byte != *b"\n";
    }
    Ok(())
}

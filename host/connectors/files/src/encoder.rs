//! Routes events by the sink's path, and encodes them in its format.

use flumewasm_encoding::{EventEncoder, EventFile, FileEncoder, Release, Spill, report_losses};
use flumewasm_event::{Classify, Destination, Event, Result, Scope, SinkContext, Taken};
use flumewasm_fs::classify;
use flumewasm_landing::{Admission, Encoder, FilePath, StagedFile};
use flumewasm_template::RenderedPath;

use crate::names::Namer;
use crate::route::Router;

pub(crate) struct PathEncoder {
    pub(crate) router: Router,
    pub(crate) namer: Namer,
    pub(crate) format: EventEncoder,
}

impl Encoder for PathEncoder {
    type Partition = FilePath;
    type Output = StagedFile;
    type Buffer = EventFile;

    /// The file's path, with `*` for its number.
    fn preview(&mut self, event: Event<'_>, now_ms: i64) -> Result<Option<Destination>> {
        let Admission::Write { time_ms } = self.admit(event, now_ms)? else {
            return Ok(None);
        };
        let path = RenderedPath::of(self.key(event, time_ms)).permanent(Scope::Event)?;
        let name = self.namer.pattern(&path.file_prefix);
        let place = match path.directory.as_str() {
            "" => name,
            directory => format!("{directory}/{name}"),
        };
        Ok(Some(self.format.destination(place)))
    }

    fn begin_batch(&mut self, taken: &Taken) {
        self.format.expect(taken);
    }

    #[inline]
    fn admit(&mut self, event: Event<'_>, now_ms: i64) -> Result<Admission> {
        if self.format.skips(event) {
            return Ok(Admission::Skip);
        }
        let time_ms = self.router.time(event, now_ms).permanent(Scope::Event)?;
        self.format.admit(event).permanent(Scope::Event)?;
        Ok(Admission::Write { time_ms })
    }

    #[inline]
    fn key(&mut self, event: Event<'_>, time_ms: i64) -> &str {
        self.router.path.key(event, time_ms)
    }

    fn partition(&mut self, event: Event<'_>, time_ms: i64) -> Result<FilePath> {
        let path = RenderedPath::of(self.key(event, time_ms)).permanent(Scope::Event)?;
        Ok(FilePath {
            directory: path.directory,
            stem: self.namer.next_stem(&path.file_prefix),
            is_named_by_event: self.router.has_header_in_prefix,
            is_tagged: self.namer.is_tagged(),
            suffix: self.namer.suffix.clone(),
            end_ms: self.router.path.directory_end(time_ms),
            partition: self.router.partition(event, time_ms),
        })
    }

    fn begin(&mut self, _output: &StagedFile, spill: &Spill) -> EventFile {
        self.format.begin(spill)
    }

    #[inline]
    fn append(
        &mut self,
        buffer: &mut EventFile,
        event: Event<'_>,
        output: &mut StagedFile,
    ) -> Result<usize> {
        (self.format.append(buffer, event, output)).map_err(classify)?;
        Ok(event.body().len() + self.format.overhead())
    }

    fn end_batch(&mut self, context: &dyn SinkContext) {
        report_losses(context, None, self.format.take_losses());
    }

    fn memory(buffer: &EventFile) -> usize {
        buffer.memory()
    }

    #[inline]
    fn size(buffer: &EventFile) -> Option<u64> {
        buffer.size()
    }

    fn release(&mut self, buffer: &mut EventFile, output: &mut StagedFile) -> Result<Release> {
        buffer.release(output).map_err(classify)
    }

    fn finish(&mut self, buffer: EventFile, output: &mut StagedFile) -> Result<()> {
        buffer.finish(output).map_err(classify)
    }
}

//! Local disk.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::{FileSystem, Kind, NewFile, Status, Storage, or_absent};

/// Write-back starts whenever this much is new, so that closing has little left to wait for.
const WRITE_BACK_BYTES: u64 = 1 << 20;

/// The file systems mounted on this machine.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalDisk;

struct LocalFile {
    file: File,
    path: String,
    written: u64,
    written_back: u64,
}

fn failed<'a>(action: &'a str, path: &'a str) -> impl FnOnce(io::Error) -> io::Error + 'a {
    move |error| io::Error::new(error.kind(), format!("cannot {action} {path}: {error}"))
}

impl Storage for LocalDisk {
    fn root(&self) -> &str {
        "file://"
    }

    fn kind(&self) -> Kind<'_> {
        Kind::FileSystem(self)
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        // Appending leaves no hole if something truncates the file, so its length shows the loss.
        let open = || File::options().append(true).create_new(true).open(path);
        let file = open().or_else(|error| match Path::new(path).parent() {
            Some(parent) if error.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(parent).and_then(|()| open())
            }
            _ => Err(error),
        });
        Ok(Box::new(LocalFile {
            file: file.map_err(failed("create", path))?,
            path: path.to_owned(),
            written: 0,
            written_back: 0,
        }))
    }

    fn sync_directory(&self, path: &str) -> io::Result<()> {
        let synced = File::open(path).and_then(|directory| directory.sync_all());
        synced.or_else(|error| match error.kind() {
            // This is a parent directory that we may enter and cannot read, so it is not ours to
            // sync.
            ErrorKind::PermissionDenied if !is_writable(path) => Ok(()),
            // A file system with no such call, such as a read-only root.
            ErrorKind::InvalidInput => Ok(()),
            _ => Err(failed("sync", path)(error)),
        })
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        or_absent(fs::remove_file(path)).map_err(failed("remove", path))
    }

    fn status(&self, path: &str) -> io::Result<Option<Status>> {
        let found = or_absent(fs::metadata(path).map(Some)).map_err(failed("look at", path))?;
        Ok(found.map(|metadata| Status {
            is_directory: metadata.is_dir(),
            length: metadata.len(),
        }))
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        let names = fs::read_dir(path).and_then(|all| all.map(|entry| entry.map(name)).collect());
        or_absent(names).map_err(failed("list", path))
    }

    fn read(&self, path: &str, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|mut file| {
            file.seek(SeekFrom::Start(offset))?;
            file.take(length as u64).read_to_end(&mut bytes)
        });
        read.map(|_| bytes).map_err(failed("read", path))
    }

    fn concurrency(&self) -> usize {
        8
    }
}

impl FileSystem for LocalDisk {
    fn make_directory(&self, path: &str) -> io::Result<()> {
        let made = fs::create_dir_all(path).map_err(|error| {
            // A link to a volume that is not mounted also "exists", but that can be mended.
            if error.kind() == ErrorKind::AlreadyExists && Path::new(path).is_file() {
                return ErrorKind::NotADirectory.into();
            }
            error
        });
        made.map_err(failed("create", path))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        use rustix::io::Errno;
        let renamed = match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS and some FUSE file systems lack the flag.
            Err(Errno::INVAL | Errno::NOSYS) => fs::symlink_metadata(from).and_then(|_| {
                if fs::exists(to)? {
                    return Err(ErrorKind::AlreadyExists.into());
                }
                fs::rename(from, to)
            }),
            other => other.map_err(io::Error::from),
        };
        renamed.map_err(|error| failed(&format!("rename {from} to"), to)(error))
    }

    fn remove_tree(&self, path: &str) -> io::Result<()> {
        or_absent(fs::remove_dir_all(path)).map_err(failed("remove", path))
    }
}

fn is_writable(path: &str) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

impl Write for LocalFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes);
        let count = count.map_err(failed("write", &self.path))?;
        self.written += count as u64;
        // Only whole units are written back, so that the page being filled is not written twice.
        let whole = self.written - self.written % WRITE_BACK_BYTES;
        if whole > self.written_back {
            start_write_back(&self.file, self.written_back, whole - self.written_back);
            self.written_back = whole;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for LocalFile {
    fn close(self: Box<Self>) -> io::Result<()> {
        let (path, written) = (&self.path, self.written);
        self.file.sync_data().map_err(failed("sync", path))?;
        let open = self.file.metadata().map_err(failed("look at", path))?;
        // Another file may have taken its name. Any other trouble with that shows at the rename.
        let named = fs::metadata(path).ok().map(|named| named.len());
        let mut lengths = named.into_iter().chain([open.len()]);
        let Some(length) = lengths.find(|&length| length != written) else {
            return Ok(());
        };
        let message = format!(
            "cannot finish {path}: something else changed its length from {written} to {length}"
        );
        Err(io::Error::other(message))
    }
}

/// Asks the kernel to start writing. It waits for nothing, so any write error is left for the final
/// sync to report.
#[allow(unsafe_code)]
fn start_write_back(file: &File, offset: u64, length: u64) {
    use std::os::fd::AsRawFd;
    let flags = libc::SYNC_FILE_RANGE_WRITE;
    // SAFETY: the call takes only numbers, and the descriptor is open while `file` is borrowed.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset as _, length as _, flags) };
}

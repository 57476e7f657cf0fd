//! What a process costs, as Linux accounts for it.

use std::fs;
use std::io;
use std::mem::MaybeUninit;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// Longer than any one measurement takes on a loaded machine.
pub const TIMEOUT: Duration = Duration::from_secs(900);
pub const MIB: f64 = (1 << 20) as f64;
/// `USER_HZ`, which is the same on every architecture that we build for.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub wall: Duration,
    /// User and system time of all threads.
    pub cpu: Duration,
    pub peak_bytes: u64,
}

/// Runs a command from its start to its exit, which must be a success.
pub fn cost_of(command: &mut Command) -> Result<Cost> {
    // A child's peak memory begins at its parent's, so ours is reset to what we hold now.
    fs::write("/proc/self/clear_refs", "5").context("resetting our peak memory")?;
    let program = command.get_program().display().to_string();
    let began = Instant::now();
    let mut child = (command.spawn()).with_context(|| format!("starting {program}"))?;
    while began.elapsed() < TIMEOUT {
        if let Some((status, usage)) = reap(child.id())? {
            ensure!(status == 0, "{program} ended with wait status {status}");
            let time = |time: libc::timeval| {
                Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
            };
            return Ok(Cost {
                wall: began.elapsed(),
                cpu: time(usage.ru_utime) + time(usage.ru_stime),
                peak_bytes: usage.ru_maxrss as u64 * 1024,
            });
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    child.kill()?;
    child.wait()?;
    bail!("{program} did not end")
}

/// The standard library can wait for a child, but drops what it used.
#[expect(unsafe_code)]
fn reap(child: u32) -> io::Result<Option<(i32, libc::rusage)>> {
    let (mut status, mut usage) = (0, MaybeUninit::uninit());
    // SAFETY: both pointers are valid for writes of their types.
    match unsafe { libc::wait4(child as i32, &mut status, libc::WNOHANG, usage.as_mut_ptr()) } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        // SAFETY: having reaped the child, the call has filled in `usage`.
        _ => Ok(Some((status, unsafe { usage.assume_init() }))),
    }
}

/// What a running process has used so far.
pub struct Vitals {
    pub cpu: Duration,
    pub resident_bytes: u64,
    pub peak_bytes: u64,
    pub descriptors: usize,
}

impl Vitals {
    pub fn of(process: u32) -> Result<Self> {
        let bytes = |key: &str| -> Result<u64> {
            let size = proc_field(&format!("/proc/{process}/status"), key)?;
            Ok(size.trim_end_matches(" kB").parse::<u64>()? * 1024)
        };
        Ok(Self {
            cpu: cpu_in(&fs::read_to_string(format!("/proc/{process}/stat"))?)?,
            resident_bytes: bytes("VmRSS")?,
            peak_bytes: bytes("VmHWM")?,
            descriptors: fs::read_dir(format!("/proc/{process}/fd"))?.count(),
        })
    }
}

/// The user and system time in the `stat` file of a process or a thread.
pub fn cpu_in(stat: &str) -> Result<Duration> {
    let (_, after_name) = stat.rsplit_once(") ").context("a process has a name")?;
    let user_and_system = after_name.split(' ').skip(11).take(2);
    let ticks: Result<u32, _> = user_and_system.map(str::parse::<u32>).sum();
    Ok(TICK * ticks?)
}

/// The first value for `key` in a file of `key: value` lines.
pub fn proc_field(file: &str, key: &str) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("reading {file}"))?;
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    let found = pairs.find(|(name, _)| name.trim() == key);
    let (_, value) = found.with_context(|| format!("{file} has no {key}"))?;
    Ok(value.trim().to_owned())
}

/// What a command prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let output = (command.output()).with_context(|| format!("starting {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{complaint}");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

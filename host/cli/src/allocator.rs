//! Tunes glibc's allocator. What an operator sets through its `MALLOC_` variables is left alone.

use libc::c_int;

/// Larger buffers are mapped by themselves, and go back to the kernel when they are freed.
const MAPPED_BYTES: c_int = 4 << 20;

/// How much free memory an arena keeps at its end.
const KEPT_BYTES: c_int = 8 << 20;

/// Must be called before any thread is started.
pub fn tune() {
    // It would take eight arenas for each processor, and every arena keeps what was freed in it.
    // Buffers that pass from thread to thread then take a third more memory.
    let processors = std::thread::available_parallelism().map_or(1, usize::from);
    let arenas = c_int::try_from(processors).unwrap_or(c_int::MAX);
    set("MALLOC_ARENA_MAX", libc::M_ARENA_MAX, arenas);

    // It would give the buffers of one batch back to the kernel, and fault them in for the next.
    set(
        "MALLOC_MMAP_THRESHOLD_",
        libc::M_MMAP_THRESHOLD,
        MAPPED_BYTES,
    );
    set("MALLOC_TRIM_THRESHOLD_", libc::M_TRIM_THRESHOLD, KEPT_BYTES);
}

fn set(variable: &str, parameter: c_int, value: c_int) {
    if std::env::var_os(variable).is_none() {
        #[expect(unsafe_code)]
        // SAFETY: it only sets a number, and no other thread has started.
        unsafe {
            libc::mallopt(parameter, value);
        }
    }
}

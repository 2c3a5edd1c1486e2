//! The process's allocator.

use std::ffi::c_long;

use mimalloc::{MiMalloc, sys};

/// Buffers are made on one thread and freed on another, which glibc's allocator handles badly.
#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// With mimalloc's default of a second, a busy node holds a sixth more memory.
const PURGE_DELAY_MS: c_long = 20;

/// Returns freed memory to the system promptly. `MIMALLOC_PURGE_DELAY` overrides it.
#[expect(unsafe_code)]
pub fn configure() {
    // SAFETY: it takes no pointer, and only stores to an atomic.
    unsafe { sys::mi_option_set_default(sys::mi_option_purge_delay, PURGE_DELAY_MS) }
}

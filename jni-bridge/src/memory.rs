//! Counts native memory, which the JVM cannot see, so that the plugin can charge it to tasks.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering};

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

static IN_PROCESS: AtomicI64 = AtomicI64::new(0);

thread_local! {
    /// Bytes allocated minus bytes freed on this thread. `SETTLED` is that count at the last call of
    /// `settle`.
    static ON_THREAD: Cell<i64> = const { Cell::new(0) };
    static SETTLED: Cell<i64> = const { Cell::new(0) };
}

struct Counting;

fn count(bytes: i64) {
    ON_THREAD.set(ON_THREAD.get() + bytes);
}

// SAFETY: every call goes to mimalloc unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as i64 - layout.size() as i64);
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as i64));
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}

/// Returns the bytes allocated minus the bytes freed on this thread. Only differences are meaningful.
pub fn on_thread() -> i64 {
    ON_THREAD.get()
}

/// Adds the change in this thread's count to the process's count. Doing that once for each JNI call is far
/// cheaper than doing it for each allocation.
pub fn settle() {
    IN_PROCESS.fetch_add(on_thread() - SETTLED.replace(on_thread()), Ordering::Relaxed);
}

/// Returns the native bytes that the process holds, as of each thread's last call of [`settle`].
pub fn in_process() -> i64 {
    IN_PROCESS.load(Ordering::Relaxed)
}

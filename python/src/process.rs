//! Helpers for native state in a Python process: surviving `fork`, and releasing the GIL.

use pyo3::ffi;

/// A value that depends on threads. The child of a `fork` has lost those threads, so there the value is
/// treated as absent and is never dropped.
pub struct ProcessBound<T> {
    value: Option<T>,
    process: u32,
}

impl<T> ProcessBound<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: std::process::id() }
    }

    /// Returns `None` in a forked child, or after [`Self::take`].
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.process == std::process::id())
    }

    /// Moves the value out, except in a forked child.
    pub fn take(&mut self) -> Option<T> {
        self.value.take_if(|_| self.process == std::process::id())
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        drop(self.take());
        std::mem::forget(self.value.take());
    }
}

/// Runs `wait` with the GIL released, so `wait` must use no Python object. This is for callbacks that another
/// library may call on any thread, with or without the GIL, where PyO3 cannot tell whether the thread holds
/// it.
pub fn without_gil<T>(wait: impl FnOnce() -> T) -> T {
    /// Restores the thread's earlier GIL state when it is dropped, even after a panic.
    struct Released(ffi::PyGILState_STATE, *mut ffi::PyThreadState);

    impl Drop for Released {
        fn drop(&mut self) {
            // SAFETY: these undo the two calls that made the value, on the same thread.
            unsafe {
                ffi::PyEval_RestoreThread(self.1);
                ffi::PyGILState_Release(self.0);
            }
        }
    }

    // SAFETY: the first two calls need no GIL. `PyGILState_Ensure` takes it, unless this thread has it already.
    let _released = unsafe {
        let is_pythons =
            ffi::Py_IsInitialized() != 0 && !ffi::PyGILState_GetThisThreadState().is_null();
        is_pythons.then(|| Released(ffi::PyGILState_Ensure(), ffi::PyEval_SaveThread()))
    };
    wait()
}

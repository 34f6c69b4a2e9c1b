//! What living in a Python process asks of native state: surviving `fork`, and letting go of the GIL.

use pyo3::ffi;

/// A value that needs threads. In the child of a `fork` those are gone, so there it is absent, and is never dropped.
pub struct ProcessBound<T> {
    value: Option<T>,
    process: u32,
}

impl<T> ProcessBound<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: std::process::id() }
    }

    pub fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.process == std::process::id())
    }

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

/// Runs `wait`, which must use no Python object, without the GIL. It is for code that another library calls, on
/// any thread, with the GIL or without. PyO3 cannot tell there whether the thread has it.
pub fn without_gil<T>(wait: impl FnOnce() -> T) -> T {
    /// Gives the thread back the hold on the GIL that it had, even after a panic.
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

//! The messages from a request's thread to the Python thread that waits for it.

/// What a request's thread tells the caller's.
pub enum CallEvent {
    /// The request is planned, and will read files of this many bytes.
    Planned(u64),
    WantsBatch,
    Ended,
}

//! A progress bar on standard error, when that is a terminal and the work takes a while.

use std::io::IsTerminal;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use weir_engine::exec::Counter;
use weir_table::Session;

const QUIET_START: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// A progress bar that a background thread draws. Dropping it clears the bar.
pub struct ProgressDisplay(Option<(Sender<()>, JoinHandle<()>)>);

impl ProgressDisplay {
    /// Starts the bar, which appears after a short delay. `total` is the size in bytes of the files to read.
    pub fn start(total: u64, session: &Session) -> Self {
        let (context, (stop, stopped)) = (session.context.clone(), channel());
        let draw = move || {
            let running = |wait| stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            if !running(QUIET_START) {
                return;
            }
            let style = ProgressStyle::with_template(
                "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {elapsed}",
            );
            let bar = ProgressBar::new(total)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            while running(TICK) {
                bar.set_position(context.metrics.get(Counter::BytesCovered));
            }
            bar.finish_and_clear();
        };
        Self(std::io::stderr().is_terminal().then(|| (stop, std::thread::spawn(draw))))
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            // If the drawing thread panicked, there is no bar to clear.
            let _ = thread.join();
        }
    }
}

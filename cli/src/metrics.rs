//! The JSON that `--metrics` prints.

use std::time::Duration;

use serde_json::{Value, json};
use weir_table::Session;

pub fn to_json(session: &Session, rows: Option<u64>, elapsed: Duration) -> Value {
    let milliseconds = |time: Duration| time.as_micros() as f64 / 1000.0;
    let context = &session.context;
    let mut metrics = json!({
        "simd": context.simd.name(),
        "threads": session.threads(),
        "elapsed_ms": milliseconds(elapsed),
        "rows": rows,
    });
    context.metrics.counters().for_each(|(name, value)| metrics[name] = value.into());
    let operators = context.metrics.operators().into_iter().map(|work| {
        json!({"stage": work.stage, "operator": work.operator, "rows": work.rows, "ms": milliseconds(work.time)})
    });
    metrics["operators"] = operators.collect();
    metrics
}

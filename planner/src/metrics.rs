//! The JSON in which every host reports a request's metrics.

use serde_json::{Value, json};
use weir_engine::exec::Context;

/// Returns the SIMD level, every counter, and each operator's rows and milliseconds, as one JSON object.
pub fn metrics_json(context: &Context) -> Value {
    let mut metrics = json!({"simd": context.simd.name()});
    context.metrics.counters().for_each(|(name, value)| metrics[name] = value.into());
    if let Some(&(from, to)) = context.metrics.versions.get() {
        (metrics["from_version"], metrics["to_version"]) = (from.into(), to.into());
    }
    let operators = context.metrics.operators().into_iter().map(|work| {
        let milliseconds = work.time.as_micros() as f64 / 1000.0;
        json!({"stage": work.stage, "operator": work.operator, "rows": work.rows, "ms": milliseconds})
    });
    metrics["operators"] = operators.collect();
    metrics
}

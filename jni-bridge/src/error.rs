//! What an entry point can fail with, and how that becomes a `WeirException`.

use std::collections::BTreeMap;

use jni::objects::{JObject, JThrowable, JValue};
use jni::{Env, jni_sig, jni_str};
use weir_planner::OptionNames;

/// The result of an entry point's work, before a failure becomes an exception.
pub type Result<T> = std::result::Result<T, Error>;

/// Any failure inside the bridge.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] weir_engine::Error),
    #[error(transparent)]
    Plan(#[from] weir_planner::Error),
    #[error(transparent)]
    Jni(#[from] jni::errors::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the plugin's message is not valid: {0}")]
    Json(#[from] serde_json::Error),
}

impl Error {
    /// Throws this error in the JVM as a `WeirException`. The error class and its parameters are passed
    /// separately, because the message can contain any text from the user and so cannot be parsed.
    pub fn throw(&self, env: &mut Env<'_>) -> jni::errors::Result<()> {
        let cause = match self {
            Self::Engine(error) => Some(error),
            Self::Plan(error) => error.engine_cause(),
            _ => None,
        };
        let class = match cause.and_then(weir_engine::Error::class) {
            Some(class) => env.new_string(class)?.into(),
            None => JObject::null(),
        };
        let parameters: BTreeMap<_, _> =
            cause.into_iter().flat_map(weir_engine::Error::parameters).collect();
        let parameters = env.new_string(serde_json::json!(parameters).to_string())?;
        let message = env.new_string(OptionNames::Spark.respell(&self.to_string()))?;
        let exception = env.new_object(
            jni_str!("weir/spark/WeirException"),
            jni_sig!("(Ljava/lang/String;Ljava/lang/String;Ljava/lang/String;)V"),
            &[JValue::Object(&message), JValue::Object(&class), JValue::Object(&parameters)],
        )?;
        let exception = env.cast_local::<JThrowable<'_>>(exception)?;
        env.throw(exception)
    }
}

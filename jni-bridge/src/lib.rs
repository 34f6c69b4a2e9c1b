//! The JNI entry points of `weir.spark.Native`, which `include/weir_jni.h` declares.
//!
//! The JVM owns the splits and their deletion vectors, and calls from the task's own thread. Every
//! error and panic becomes a `WeirException`.

mod files;
mod layout;
mod memory;
mod scan;

use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::{JByteArray, JClass, JLongArray, JObject, JString};
use jni::strings::JNIString;
use jni::sys::{jint, jlong};
use jni::{Env, EnvUnowned, jni_str};
use weir_engine::FileRole;
use weir_engine::catch_panic;
use weir_engine::dv::{DeletionVector, FilterType, RowFilter};
use weir_engine::scan::Split;

use files::JvmFile;
use scan::Scan;

/// The jar refuses a library with another number.
const ABI_VERSION: jint = 1;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Engine(#[from] weir_engine::Error),
    #[error(transparent)]
    Plan(#[from] weir_planner::Error),
    #[error(transparent)]
    Jni(#[from] jni::errors::Error),
}

type Result<T> = std::result::Result<T, Error>;

fn guard<'local, T: Default>(
    mut env: EnvUnowned<'local>,
    work: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T {
    let outcome = env.with_env(|env| {
        let result = catch_panic(|| work(env))
            .unwrap_or_else(|panic| Err(weir_engine::Error::Internal(panic).into()));
        memory::settle();
        result.or_else(|error| {
            // A pending exception, such as an OutOfMemoryError, is the real cause.
            if !env.exception_check() {
                env.throw_new(
                    jni_str!("weir/spark/WeirException"),
                    JNIString::from(error.to_string()),
                )?;
            }
            Ok::<_, jni::errors::Error>(T::default())
        })
    });
    outcome.resolve::<ThrowRuntimeExAndDefault>()
}

/// # Safety
/// `handle` is 0, or came from `open`, is not closed, and is in use on no other thread.
unsafe fn scan<'a>(handle: jlong) -> Result<&'a mut Scan> {
    // SAFETY: the caller vouches for a handle that is not 0.
    unsafe { (handle as *mut Scan).as_mut() }
        .ok_or_else(|| weir_engine::Error::Internal("the scan is closed".into()).into())
}

#[unsafe(no_mangle)]
extern "system" fn Java_weir_spark_Native_abiVersion(_: EnvUnowned<'_>, _: JClass<'_>) -> jint {
    ABI_VERSION
}

#[unsafe(no_mangle)]
extern "system" fn Java_weir_spark_Native_allocatedBytes(
    _: EnvUnowned<'_>,
    _: JClass<'_>,
) -> jlong {
    memory::in_process()
}

#[unsafe(no_mangle)]
extern "system" fn Java_weir_spark_Native_open<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    plan: JByteArray<'local>,
) -> jlong {
    guard(env, |env| {
        Ok(Box::into_raw(Box::new(Scan::new(&env.convert_byte_array(&plan)?)?)) as jlong)
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_weir_spark_Native_startSplit<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    location: JString<'local>,
    start: jlong,
    length: jlong,
    file: JObject<'local>,
    vector: JByteArray<'local>,
    cardinality: jlong,
    keep_members: bool,
) {
    guard(env, |env| {
        // SAFETY: `NativeScan` holds the handle, and calls under its own lock.
        let scan = unsafe { scan(handle) }?;
        scan.metered(|scan| {
            let location = location.try_to_string(env)?;
            let mut row_filters = Vec::new();
            if !vector.is_null() {
                let rows = DeletionVector::parse(
                    env.convert_byte_array(&vector)?.into(),
                    cardinality as u64,
                );
                let drop =
                    if keep_members { FilterType::IfNotContained } else { FilterType::IfContained };
                row_filters.push(RowFilter {
                    drop,
                    rows: rows.map_err(|error| error.in_file(FileRole::LogEntry, &location))?,
                });
            }
            let file = (!file.is_null()).then(|| JvmFile::new(env, &file)).transpose()?;
            let bytes = start as u64..(start as u64).saturating_add(length as u64);
            Ok(scan.start(Split { location, bytes, row_filters, constants: Vec::new() }, file)?)
        })
    });
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_weir_spark_Native_step<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    layout: JLongArray<'local>,
) -> jint {
    guard(env, |env| {
        // SAFETY: as in `startSplit`.
        let scan = unsafe { scan(handle) }?;
        let rows = scan.metered(Scan::step)?;
        if rows > 0 {
            layout.set_region(env, 0, scan.layout())?;
        }
        Ok(rows)
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_weir_spark_Native_metrics<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    out: JLongArray<'local>,
) {
    // SAFETY: as in `startSplit`.
    guard(env, |env| Ok(out.set_region(env, 0, &unsafe { scan(handle) }?.metrics())?));
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_weir_spark_Native_close<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) {
    // SAFETY: the handle came from `Box::into_raw` in `open`, and `NativeScan` closes it once.
    guard(env, |_| unsafe { scan(handle).map(|scan| drop(Box::from_raw(scan))) });
}

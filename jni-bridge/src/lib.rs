//! The JNI entry points of `weir.spark.Native`, which `include/weir_jni.h` declares.
//!
//! The JVM loads the splits and their deletion vectors, and calls from the task's own thread. Every
//! error and panic becomes a `WeirException`.

mod counter;
mod error;
mod host;
mod jobs;
mod layout;
mod memory;
mod rows;
mod scan;
mod stream;
mod task;

use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::{JByteArray, JClass, JLongArray, JObject, JString};
use jni::sys::{jint, jlong};
use jni::{Env, EnvUnowned};
use weir_engine::catch_panic;

use counter::SparkKeyCounter;
use error::{Error, Result};
use host::Host;
use task::NativeTask;

/// The version of the JNI interface. The jar refuses a library with a different one.
const ABI_VERSION: jint = 6;

/// Runs an entry point's work. After an error or a panic, it throws a Java exception and returns a default
/// value.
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
                error.throw(env)?;
            }
            Ok::<_, jni::errors::Error>(T::default())
        })
    });
    outcome.resolve::<ThrowRuntimeExAndDefault>()
}

/// # Safety
/// `handle` is 0, or is a boxed `T` that is not closed and is in use on no other thread.
unsafe fn held<'a, T>(handle: jlong) -> Result<&'a mut T> {
    // SAFETY: the caller vouches for a handle that is not 0.
    unsafe { (handle as *mut T).as_mut() }
        .ok_or_else(|| weir_engine::Error::Internal("the task is closed".into()).into())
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
extern "system" fn Java_weir_spark_Native_call<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    name: JString<'local>,
    job: JByteArray<'local>,
    argument: JByteArray<'local>,
    host: JObject<'local>,
) -> JByteArray<'local> {
    guard(env, |env| {
        let (job, argument) = (env.convert_byte_array(&job)?, env.convert_byte_array(&argument)?);
        let result =
            jobs::call(&name.try_to_string(env)?, &job, &argument, Host::new(env, &host)?)?;
        Ok(env.byte_array_from_slice(&serde_json::to_vec(&result)?)?)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_weir_spark_Native_openScan<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    plan: JByteArray<'local>,
    host: JObject<'local>,
) -> jlong {
    guard(env, |env| {
        let task = NativeTask::of_scan(&env.convert_byte_array(&plan)?, Host::new(env, &host)?)?;
        Ok(Box::into_raw(Box::new(task)) as jlong)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_weir_spark_Native_openJob<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    job: JByteArray<'local>,
    assignment: JByteArray<'local>,
    host: JObject<'local>,
) -> jlong {
    guard(env, |env| {
        let (job, assignment) =
            (env.convert_byte_array(&job)?, env.convert_byte_array(&assignment)?);
        Ok(Box::into_raw(Box::new(NativeTask::of_job(&job, &assignment, Host::new(env, &host)?)?))
            as jlong)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_weir_spark_Native_openStream<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    plan: JByteArray<'local>,
    host: JObject<'local>,
) -> jlong {
    guard(env, |env| {
        let task = NativeTask::of_stream(&env.convert_byte_array(&plan)?, Host::new(env, &host)?)?;
        Ok(Box::into_raw(Box::new(task)) as jlong)
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_weir_spark_Native_streamAddress<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) -> jlong {
    // SAFETY: `NativeTask` holds the handle, and calls under its own lock.
    guard(env, |_| Ok(unsafe { held::<NativeTask>(handle) }?.stream_address()))
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_weir_spark_Native_step<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    layout: JLongArray<'local>,
) -> jint {
    guard(env, |env| {
        // SAFETY: as in `streamAddress`.
        let task = unsafe { held::<NativeTask>(handle) }?;
        let rows = task.metered(NativeTask::step)?;
        if rows > 0 {
            layout.set_region(env, 0, task.layout())?;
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
    guard(env, |env| {
        // SAFETY: as in `streamAddress`.
        Ok(out.set_region(env, 0, &unsafe { held::<NativeTask>(handle) }?.metrics())?)
    });
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_weir_spark_Native_close<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) {
    // SAFETY: the handle came from `Box::into_raw` in one of the three openers, and `NativeTask` closes it once.
    guard(env, |_| unsafe { held::<NativeTask>(handle).map(|task| drop(Box::from_raw(task))) });
}

#[unsafe(no_mangle)]
extern "system" fn Java_weir_spark_Native_openCounter<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    settings: JByteArray<'local>,
) -> jlong {
    guard(env, |env| {
        Ok(Box::into_raw(Box::new(SparkKeyCounter::new(&env.convert_byte_array(&settings)?)?))
            as jlong)
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_weir_spark_Native_count<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
    rows: JByteArray<'local>,
) {
    guard(env, |env| {
        // SAFETY: `TaskCounter` holds the handle, and calls under its own lock.
        unsafe { held::<SparkKeyCounter>(handle) }?.add(&env.convert_byte_array(&rows)?)
    });
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_weir_spark_Native_counterState<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) -> JByteArray<'local> {
    guard(env, |env| {
        // SAFETY: as in `count`.
        let counter = unsafe { held::<SparkKeyCounter>(handle) }?;
        Ok(env.byte_array_from_slice(&counter.state()?)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_weir_spark_Native_closeCounter<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    handle: jlong,
) {
    // SAFETY: the handle came from `Box::into_raw` in `openCounter`, and `TaskCounter` closes it once.
    guard(env, |_| unsafe {
        held::<SparkKeyCounter>(handle).map(|counter| drop(Box::from_raw(counter)))
    });
}

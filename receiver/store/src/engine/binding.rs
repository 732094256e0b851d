//! The C interface of libchdb, loaded at run time so that building needs no engine.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::NonNull;

use anyhow::{Context, Result};

type Handle = *mut c_void;
type Text = *const c_char;

const SUCCESS: c_int = 0;
const READ_ONLY: u32 = 0;
const UNPARSED: u32 = 4;

/// `chdb_query_analysis_v1`.
#[repr(C)]
struct Analysis {
    struct_size: u32,
    statement_count: u32,
    flags: u32,
    query_class: u32,
}

macro_rules! library {
    ($($name:ident: fn($($argument:ty),*) $(-> $output:ty)?;)*) => {
        /// The engine's functions, with the signatures of `chdb.h`.
        pub(crate) struct Library {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $output)?,)*
        }

        impl Library {
            /// # Safety
            /// `library` must be libchdb.
            unsafe fn resolve(library: &'static libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: each type is the function's declared signature, and the library is
                // never unloaded.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}

library! {
    chdb_set_signal_handlers_enabled: fn(c_int);
    chdb_connect: fn(c_int, *const Text) -> *mut Handle;
    chdb_close_conn: fn(*mut Handle);
    chdb_query_with_params_n: fn(Handle, Text, usize, Text, usize, *const Text, *const usize, *const Text, *const usize, usize) -> Handle;
    chdb_classify_query_n: fn(Handle, Text, usize, Text, usize, *mut Analysis) -> c_int;
    chdb_stream_insert_n: fn(Handle, Text, usize, Text, usize) -> Handle;
    chdb_stream_append: fn(Handle, *const c_void, usize) -> c_int;
    chdb_stream_done: fn(Handle) -> Handle;
    chdb_stream_insert_error: fn(Handle) -> Text;
    chdb_destroy_insert_stream: fn(Handle);
    chdb_result_error: fn(Handle) -> Text;
    chdb_result_buffer: fn(Handle) -> *const u8;
    chdb_result_length: fn(Handle) -> usize;
    chdb_destroy_query_result: fn(Handle);
}

impl Library {
    /// Loads the engine for the rest of the process's life: it has threads that outlive any
    /// connection, so it cannot be unloaded.
    pub fn load(path: &Path) -> Result<&'static Self> {
        // SAFETY: loading runs the library's initialisers. The path came from `fetch_once` or
        // `check_named`, so it has the pinned hash or the one that the user gave for libchdb.
        let library = unsafe {
            libloading::Library::new(path)
                .and_then(|library| Self::resolve(Box::leak(Box::new(library))))
        }
        .with_context(|| {
            format!("cannot load {} as libchdb {} or later", path.display(), super::VERSION)
        })?;
        // SAFETY: takes no pointers. Without it the engine takes over our signals.
        unsafe { (library.chdb_set_signal_handlers_enabled)(0) };
        Ok(Box::leak(Box::new(library)))
    }

    /// Starts the engine, with its first connection. It reads the machine's zone then, and gives up
    /// on one that has no name. No query depends on that zone, so it is shown UTC instead.
    pub(crate) fn start(&'static self, arguments: &[String]) -> Option<Connection> {
        // This also leaves the true zone in jiff's cache, for any thread that asks meanwhile.
        let (zone, own) = (jiff::tz::TimeZone::system(), std::env::var_os("TZ"));
        if zone.iana_name().is_some_and(|name| own.as_ref().is_none_or(|own| own == name)) {
            return self.connect(arguments);
        }
        // SAFETY: std locks the environment against its own readers. The readers in C are the
        // engine, which has not started, and name lookups, which wait for the ledger to be open.
        unsafe { std::env::set_var("TZ", "UTC") };
        let connection = self.connect(arguments);
        // SAFETY: the engine has read its variables by now, and the C library frees no old value.
        unsafe {
            own.map_or_else(|| std::env::remove_var("TZ"), |own| std::env::set_var("TZ", own))
        };
        connection
    }

    /// Opens a connection. The engine reports the cause of a failure on stderr only.
    pub(crate) fn connect(&'static self, arguments: &[String]) -> Option<Connection> {
        let arguments: Vec<CString> = std::iter::once("clickhouse")
            .chain(arguments.iter().map(String::as_str))
            .map(|argument| CString::new(argument).ok())
            .collect::<Option<_>>()?;
        let pointers: Vec<Text> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        // SAFETY: `pointers` holds that many NUL-terminated strings, alive for the call.
        let connection = unsafe { (self.chdb_connect)(pointers.len() as c_int, pointers.as_ptr()) };
        Some(Connection { library: self, connection: NonNull::new(connection)? })
    }
}

/// Runs one statement at a time. Every connection must be dropped before the process exits.
pub(crate) struct Connection {
    library: &'static Library,
    connection: NonNull<Handle>,
}

// SAFETY: the engine ties no state to the calling thread, and `&mut self` keeps calls apart.
unsafe impl Send for Connection {}

impl Connection {
    fn handle(&mut self) -> Handle {
        // SAFETY: the pointer came from `chdb_connect` and is valid until `drop`.
        unsafe { *self.connection.as_ptr() }
    }

    /// Parameter values are read as tab-separated-escaped text.
    pub fn query(
        &mut self,
        sql: &str,
        format: &str,
        parameters: &[(String, String)],
    ) -> Result<Vec<u8>, String> {
        let (names, name_lengths): (Vec<Text>, Vec<usize>) =
            parameters.iter().map(|(name, _)| (name.as_ptr().cast::<c_char>(), name.len())).unzip();
        let (values, value_lengths): (Vec<Text>, Vec<usize>) = parameters
            .iter()
            .map(|(_, value)| (value.as_ptr().cast::<c_char>(), value.len()))
            .unzip();
        // SAFETY: every pointer comes with its length and outlives the call; the result is ours.
        unsafe {
            let result = (self.library.chdb_query_with_params_n)(
                self.handle(),
                sql.as_ptr().cast(),
                sql.len(),
                format.as_ptr().cast(),
                format.len(),
                names.as_ptr(),
                name_lengths.as_ptr(),
                values.as_ptr(),
                value_lengths.as_ptr(),
                parameters.len(),
            );
            self.take(result)
        }
    }

    pub fn insert(&mut self, statement: &str, format: &str, rows: &[u8]) -> Result<(), String> {
        let library = self.library;
        // SAFETY: every pointer comes with its length and outlives its call. The stream handle
        // is never null, and is destroyed exactly once.
        unsafe {
            let stream = (library.chdb_stream_insert_n)(
                self.handle(),
                statement.as_ptr().cast(),
                statement.len(),
                format.as_ptr().cast(),
                format.len(),
            );
            let appended = (library.chdb_stream_insert_error)(stream).is_null()
                && (library.chdb_stream_append)(stream, rows.as_ptr().cast(), rows.len())
                    == SUCCESS;
            let outcome = if appended {
                self.take((library.chdb_stream_done)(stream)).map(drop)
            } else {
                Err(message((library.chdb_stream_insert_error)(stream))
                    .unwrap_or_else(|| "the insert failed".into()))
            };
            (library.chdb_destroy_insert_stream)(stream);
            outcome
        }
    }

    /// Whether the engine's own parser finds exactly one statement, which leaves no trace.
    pub(crate) fn is_one_read(&mut self, sql: &str) -> bool {
        let mut analysis = Analysis {
            struct_size: size_of::<Analysis>() as u32,
            statement_count: 0,
            flags: 0,
            query_class: UNPARSED,
        };
        // SAFETY: `sql` comes with its length, a null target database is allowed, and `analysis`
        // states its own size.
        let state = unsafe {
            (self.library.chdb_classify_query_n)(
                self.handle(),
                sql.as_ptr().cast(),
                sql.len(),
                std::ptr::null(),
                0,
                &mut analysis,
            )
        };
        state == SUCCESS && analysis.query_class == READ_ONLY && analysis.statement_count == 1
    }

    /// # Safety
    /// `result` must be null or a result that nothing else will use.
    unsafe fn take(&self, result: Handle) -> Result<Vec<u8>, String> {
        if result.is_null() {
            return Err("the engine gave no result".into());
        }
        let library = self.library;
        // SAFETY: the buffer and the message belong to `result`, and are copied before it goes.
        unsafe {
            let buffer = (library.chdb_result_buffer)(result);
            let outcome = match message((library.chdb_result_error)(result)) {
                Some(error) => Err(error),
                None if buffer.is_null() => Ok(Vec::new()),
                None => {
                    Ok(std::slice::from_raw_parts(buffer, (library.chdb_result_length)(result))
                        .to_vec())
                }
            };
            (library.chdb_destroy_query_result)(result);
            outcome
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: the connection is open, and is not used again.
        unsafe { (self.library.chdb_close_conn)(self.connection.as_ptr()) }
    }
}

/// # Safety
/// `text` must be null or NUL-terminated.
unsafe fn message(text: Text) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

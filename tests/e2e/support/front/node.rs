//! The engine as `clickhouse local`, listening. The test binary runs itself again for it, since a
//! process can have only one engine.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fs;
use std::process::{Child, Command, Stdio};

use super::{ADMIN, PASSWORD};
use crate::support::{ENGINE, eventually};

const TEST_NAME: &str = "support::front::node::listen";
const FOLDER_VARIABLE: &str = "TOKENLEDGER_TEST_NODE_FOLDER";
const SHIPPED_USERS: &str = include_str!("../../../../deploy/clickhouse/users.xml");

/// Killed when dropped.
pub struct Node {
    child: Child,
    folder: tempfile::TempDir,
}

impl Node {
    pub fn spawn(database: &str, settings: &str, more_users: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, text: String| fs::write(folder.path().join(name), text).unwrap();
        fs::create_dir(folder.path().join("users.d")).unwrap();
        write("config.xml", config(settings));
        write("users.xml", own_users());
        write("users.d/shipped.xml", SHIPPED_USERS.replace("ON ledger", &format!("ON {database}")));
        write("users.d/more.xml", format!("<clickhouse><users>{more_users}</users></clickhouse>"));
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", TEST_NAME, "--ignored", "--nocapture"])
            .current_dir(&folder)
            .env_clear()
            .envs(["HOME", FOLDER_VARIABLE].map(|name| (name, folder.path())))
            .envs(["RECEIVER_SQL_PASSWORD", "READER_SQL_PASSWORD"].map(|name| (name, PASSWORD)))
            .env("TOKENLEDGER_ENGINE", &*ENGINE)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        Self { child, folder }
    }

    /// Waits until it listens, or has exited.
    pub fn url(&mut self) -> Option<String> {
        eventually("the engine to listen", || {
            if self.child.try_wait().unwrap().is_some() {
                return Some(None);
            }
            let port = fs::read_to_string(self.folder.path().join("port")).ok()?;
            Some(Some(format!("http://127.0.0.1:{}", port.strip_suffix('\n')?)))
        })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// The zone is far from UTC, and every grant is required, so that nothing relies on a lenient server.
fn config(settings: &str) -> String {
    format!(
        "<clickhouse>{settings}
           <listen_host>127.0.0.1</listen_host><http_port>0</http_port>
           <users_config>users.xml</users_config>
           <timezone>Pacific/Chatham</timezone>
           <background_schedule_pool_size>4</background_schedule_pool_size>
           <access_control_improvements>
             <settings_constraints_replace_previous>true</settings_constraints_replace_previous>
             <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
             <table_engines_require_grant>true</table_engines_require_grant>
           </access_control_improvements>
         </clickhouse>"
    )
}

/// `default` only opens the ports.
fn own_users() -> String {
    format!(
        "<clickhouse>
           <profiles><default/><utc><session_timezone>UTC</session_timezone></utc></profiles>
           <users>
             <default>
               <no_password/><profile>default</profile>
               <grants><query>GRANT SYSTEM LISTEN ON *.*, SELECT ON system.numbers</query></grants>
             </default>
             <{ADMIN}><password>{PASSWORD}</password><profile>utc</profile></{ADMIN}>
           </users>
         </clickhouse>"
    )
}

#[test]
#[allow(unsafe_code)]
#[ignore = "not a test: other tests run it as their ClickHouse server"]
fn listen() {
    let Ok(folder) = std::env::var(FOLDER_VARIABLE) else { return };
    std::thread::spawn(|| {
        // Standard input closes when the test that started this has gone, however it went.
        let _ = std::io::read_to_string(std::io::stdin());
        nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
    });
    let script = "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; \
        SELECT getServerPort('http_port') INTO OUTFILE 'port' FORMAT TSV; \
        SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null";
    let arguments = [
        "clickhouse".to_owned(),
        format!("--path={folder}/data"),
        format!("--config-file={folder}/config.xml"),
        format!("--query={script}"),
    ];
    let arguments = arguments.map(|argument| CString::new(argument).unwrap());
    let pointers = arguments.each_ref().map(|argument| argument.as_ptr());

    type Run = unsafe extern "C" fn(c_int, *const *const c_char) -> *mut c_void;
    // SAFETY: that is the signature in chdb.h, and the arguments outlive the call.
    unsafe {
        let engine = libloading::Library::new(&*ENGINE).unwrap();
        let run = engine.get::<Run>(b"chdb_query_cmdline").unwrap();
        run(pointers.len() as c_int, pointers.as_ptr());
        // It has printed why it stopped.
        std::process::abort();
    }
}

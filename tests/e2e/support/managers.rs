//! Scripts that stand in for each system's service manager.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Sandbox;

pub const UNIT: &str = "home/.config/systemd/user/tokenledger.service";

/// A machine whose managers note what they are told, and exit with `code`. They are in `bin`.
pub fn machine(code: u8) -> Sandbox {
    let machine = Sandbox::new();
    for manager in ["systemctl", "launchctl", "schtasks"] {
        let script = format!(
            "#!/bin/sh\n[ \"$1\" = print ] && exit 1\necho \"$*\" >>calls\necho no bus >&2\nexit {code}\n"
        );
        let path = machine.write(format!("bin/{manager}"), script);
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    machine
}

pub fn calls(machine: &Sandbox) -> String {
    let calls = fs::read_to_string(machine.path("calls")).unwrap();
    fs::remove_file(machine.path("calls")).unwrap();
    calls.trim().replace('\n', "; ")
}

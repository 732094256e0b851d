//! What it costs to refuse senders that ask too much.

use crate::measure::{Process, print_header, seconds};
use crate::support::Sandbox;
use crate::support::floods::Flood;

const SENDERS: usize = 16;
/// One flood inflated whole would pass it.
const CAP_MIB: f64 = 1024.0;

#[test]
fn floods() {
    let at_once = format!("Peak MiB, {SENDERS} at once");
    print_header(&["Body, gzipped", "Refused after ms", "Receiver's MiB before", &at_once]);
    for flood in Flood::all() {
        let sandbox = Sandbox::new();
        let server = sandbox.serve();
        let receiver = Process::receiver_of(&sandbox);
        let before = receiver.memory_mib("VmRSS");
        let alone = 1000.0 * seconds(|| flood.is_refused_by(&server));
        std::thread::scope(|scope| {
            (0..SENDERS).for_each(|_| drop(scope.spawn(|| flood.is_refused_by(&server))));
        });
        let peak = receiver.memory_mib("VmHWM");
        println!("| {} | {alone:.0} | {before:.0} | {peak:.0} |", flood.name);
        assert!(peak < CAP_MIB, "{} took the receiver past its cap", flood.name);
    }
}

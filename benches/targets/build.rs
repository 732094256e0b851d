//! A first release build, beside that of the first release.

use crate::measure::{Cost, print_header};
use crate::peers::{FIRST_RELEASE, installation};

#[test]
fn first_build() {
    let [before, now] = [FIRST_RELEASE, "HEAD"].map(|commit| Cost::of(&installation(commit)));
    print_header(&["`cargo install --git`", "Wall s", "CPU s"]);
    for (commit, Cost { wall, cpu, .. }) in [(FIRST_RELEASE, before), ("HEAD", now)] {
        println!("| {commit} | {wall:.0} | {cpu:.0} |");
    }
    println!("\nCPU over the first release's: {:.2}", now.cpu / before.cpu);
}

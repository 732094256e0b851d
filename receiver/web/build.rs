fn main() {
    // The folder is embedded whole, so a new file in it must trigger a build.
    println!("cargo::rerun-if-changed=assets");
}

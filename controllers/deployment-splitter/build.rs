//! Lets the test of the upstream vectors report itself ignored when they are absent.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(upstream_fixtures)");
    println!("cargo::rerun-if-env-changed=UPSTREAM_FIXTURES");
    if std::env::var_os("UPSTREAM_FIXTURES").is_some() {
        println!("cargo::rustc-cfg=upstream_fixtures");
    }
}

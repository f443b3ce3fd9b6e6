//! `include_dir!` cannot tell cargo which files it read, so this does.

fn main() {
    println!("cargo::rerun-if-changed=locks");
    println!("cargo::rerun-if-changed=python/plugins");
    println!("cargo::rerun-if-changed=python/terraform_ansible");
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=definitions");
    // protox parses the definitions in Rust, so `cargo install` needs no `protoc`.
    let descriptors = protox::compile(["provider.proto", "controller.proto"], ["definitions"])?;
    tonic_prost_build::configure().build_client(false).compile_fds(descriptors)?;
    Ok(())
}

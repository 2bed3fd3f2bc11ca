fn main() -> Result<(), Box<dyn std::error::Error>> {
    let files = ["csi.proto", "registration.proto"];
    for file in files {
        println!("cargo::rerun-if-changed={file}");
    }
    tonic_prost_build::configure().build_transport(false).compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}

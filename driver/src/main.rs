fn main() -> std::process::ExitCode {
    homelab_csi::commands::main()
}

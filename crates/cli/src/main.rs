fn main() -> std::process::ExitCode {
    sayso_cli::run()
}

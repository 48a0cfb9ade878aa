//! The `remuda` command, built for the tests beside it.

fn main() -> std::process::ExitCode {
    remuda_cli::main()
}

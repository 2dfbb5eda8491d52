use std::process::ExitCode;

fn main() -> ExitCode {
    ocm::run(ocm::cli::Cli::parse_as_called(), ocm::Env::of_process()).into()
}

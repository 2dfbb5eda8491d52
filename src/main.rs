use std::process::ExitCode;

fn main() -> ExitCode {
    let env = ocm::Env::of_process();
    ocm::run(ocm::cli::Cli::parse_as(env.program_name()), env).into()
}

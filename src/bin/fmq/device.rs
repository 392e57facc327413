//! Subcommands that are devices of the library. They read their own flags, as any device does.

use std::process::ExitCode;

use fmq::builtin::Builtin;
use fmq::error::Result;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Arguments {
    /// The device's flags; --help lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub flags: Vec<String>,
}

pub fn main(name: &str, arguments: &Arguments) -> Result<ExitCode> {
    Ok(run(name, Builtin::named(name)?, arguments))
}

pub fn run(name: &str, kind: &'static Builtin, Arguments { flags }: &Arguments) -> ExitCode {
    let program = format!("fmq {name}");
    let words: Vec<&str> = [&program].into_iter().chain(flags).map(String::as_str).collect();
    ExitCode::from(kind.main(&words) as u8)
}

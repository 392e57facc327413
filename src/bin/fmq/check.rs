//! `fmq check`: finds all the mistakes of a topology file, or of a FairMQ JSON file, and starts nothing.

use std::process::ExitCode;

use fmq::error::{Result, bail};
use fmq::logging::print;
use fmq::text::{plain, read_file};
use serde_json::json;

use crate::text::{counted, print_json};
use crate::topology::{Mistakes, Plan, Site, Source, json, program};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(Arguments { source, json }: Arguments) -> Result<ExitCode> {
    let mut mistakes = Mistakes::default();
    let file = source.file.to_string_lossy();
    let (devices, (count, noun)) = if source.file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
        let survey = json::check(&read_file(&source.file, fmq::config::MAX_JSON_MIB)?, &file, &mut mistakes)?;
        (survey.devices, (survey.channels.len(), "channel"))
    } else {
        let plan = Plan::new(source.read(&mut mistakes)?, Site::imagined(), &mut mistakes);
        program::check_all(&plan, &mut mistakes);
        (plan.instances.len(), (plan.topology.links.len(), "link"))
    };
    if !json {
        source.refuse(mistakes)?;
        print(&format!(
            "{}: no mistakes in {} and {}\n",
            plain(&file),
            counted(devices, "device"),
            counted(count, noun)
        ));
        return Ok(ExitCode::SUCCESS);
    }
    let mistakes: Vec<_> = mistakes.sorted().map(|it| json!({"line": it.line, "message": it.cause.text()})).collect();
    let key = format!("{noun}s");
    print_json(&json!({"file": file, "devices": devices, key: count, "mistakes": mistakes}));
    if !mistakes.is_empty() {
        bail!(Config, "{} has {}", plain(&file), counted(mistakes.len(), "mistake"));
    }
    Ok(ExitCode::SUCCESS)
}

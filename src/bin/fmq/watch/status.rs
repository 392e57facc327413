//! `fmq status`: a run as it is now, or the list of runs.

use std::process::ExitCode;
use std::time::Duration;

use fmq::device::remote::Run;
use fmq::error::Result;
use fmq::logging::print;

use super::columns::{self, Column};
use super::{Choice, Picture};
use crate::text::{align, parse_seconds, print_json};

/// The status of `--check` for a run that is not as planned.
const NOT_AS_PLANNED: u8 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// List the channels of each device too
    #[arg(long, short)]
    channels: bool,
    /// Exit with 3 unless each device that has not ended well is RUNNING, with its planned peers
    #[arg(long)]
    check: bool,
    /// Measure the rates over this many seconds
    #[arg(long, default_value = "0.3", value_parser = parse_seconds, value_name = "SECONDS")]
    interval: Duration,
    /// Print JSON: the run or, if there are several, {"runs": [...]}
    #[arg(long)]
    json: bool,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let runs = arguments.choice.runs()?;
    let runs = if runs.is_empty() { vec![arguments.choice.one()?] } else { runs };
    let measure = |run: &Run| {
        let first = Picture::take(run, None);
        std::thread::sleep(arguments.interval);
        Picture::take(run, Some(&first))
    };
    let pictures: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = runs.iter().map(|run| scope.spawn(|| measure(run))).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
    });
    match (&pictures[..], arguments.json) {
        ([picture], true) => print_json(picture),
        ([picture], false) => print(&describe(picture, arguments.channels)),
        (_, true) => print_json(&std::collections::BTreeMap::from([("runs", &pictures)])),
        (_, false) => {
            let lines: String = pictures.iter().map(|picture| columns::headline(picture) + "\n").collect();
            print(&format!("{lines}\nChoose one with --run to see its devices.\n"));
        }
    }
    let fails = arguments.check && pictures.iter().any(Picture::has_faults);
    Ok(if fails { NOT_AS_PLANNED.into() } else { ExitCode::SUCCESS })
}

fn describe(picture: &Picture, with_channels: bool) -> String {
    let mut lines = vec![columns::headline(picture)];
    lines.extend(columns::verdict(picture));
    lines.push(String::new());
    lines.extend(table(&columns::OF_DEVICES, picture.devices.iter()));
    if with_channels {
        let mut rows = table(&columns::OF_CHANNELS, picture.devices.iter().flat_map(|it| &it.channels)).into_iter();
        lines.extend([String::new(), format!("  {}", rows.next().unwrap_or_default())]);
        for device in picture.devices.iter().filter(|device| !device.channels.is_empty()) {
            lines.push(format!(
                "{} (pid {} on {})",
                device.label,
                device.pid.unwrap_or(0),
                fmq::text::plain(&device.host)
            ));
            lines.extend(rows.by_ref().take(device.channels.len()).map(|row| format!("  {row}")));
        }
    }
    let names_hosts = columns::has_several_hosts(picture);
    lines.extend(picture.segments.first().map(|_| String::new()));
    lines.extend(picture.segments.iter().map(|segment| columns::memory(segment, names_hosts)));
    lines.join("\n") + "\n"
}

/// The titles, and a line for each row.
fn table<'a, Row: 'a>(columns: &[Column<Row>], rows: impl Iterator<Item = &'a Row>) -> Vec<String> {
    let mut texts: Vec<Vec<String>> = vec![columns.iter().map(|column| column.title.into()).collect()];
    texts.extend(rows.map(|row| columns.iter().map(|column| (column.cell)(row).text).collect()));
    align(&texts, |at| columns[at].is_number)
}

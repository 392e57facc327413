//! Text that several subcommands read or print.

use std::time::Duration;

use fmq::logging;
use fmq::text::plain;
use ratatui::text::Span;

/// A line for each row, with the columns aligned as a terminal shows them. All rows have the same length.
pub fn align(rows: &[Vec<String>], is_number: impl Fn(usize) -> bool) -> Vec<String> {
    let width = |text: &String| Span::raw(text).width();
    let columns = 0..rows.first().map_or(0, Vec::len);
    let widths: Vec<_> = columns.map(|at| rows.iter().map(|row| width(&row[at])).max().unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let pad = |(at, text): (usize, &String)| {
            let padding = " ".repeat(widths[at] - width(text));
            if is_number(at) { padding + text } else { text.clone() + &padding }
        };
        row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e7).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "give seconds from 0.001 to 1e7, such as 2 or 0.5".into())
}

/// Also escapes what JSON allows and a terminal would act on.
pub fn print_json(value: &impl serde::Serialize) {
    let escape = |letter: char| match letter.to_string() {
        text if letter == '\n' || plain(&text) == text => text,
        _ => format!("\\u{:04x}", letter as u32),
    };
    let json = serde_json::to_string_pretty(value).unwrap_or_default();
    logging::print(&(json.chars().map(escape).collect::<String>() + "\n"));
}

/// "1 link", "2 links".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

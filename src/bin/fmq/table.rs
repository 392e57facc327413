//! Tables as plain text.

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

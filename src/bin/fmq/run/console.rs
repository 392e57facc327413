//! What a run prints: the devices' lines on standard output, each after its id, and its own on standard error.

use std::fmt::Display;
use std::io::{IsTerminal, PipeWriter, Write};

use fmq::error::Result;
use fmq::text::plain;
use ratatui::text::Span;

use super::detach::IN_BACKGROUND;
use crate::pipes::{Outlet, Stream};
use crate::topology::Plan;

/// A longer id does not push all other lines to the right.
const WIDEST_ID: usize = 24;
/// Terminal colours, without the red of errors.
const COLORS: [u8; 5] = [36, 33, 32, 35, 34];

pub struct Console {
    outlet: Outlet,
    prefixes: Vec<String>,
    /// The `fmq run --detach` that waits for the start.
    witness: Option<PipeWriter>,
}

impl Console {
    pub fn new(plan: &Plan, witness: Option<PipeWriter>) -> Result<Self> {
        let ids: Vec<_> = plan.instances.iter().map(|instance| Span::raw(plain(&instance.id))).collect();
        let width = ids.iter().map(Span::width).filter(|&width| width <= WIDEST_ID).max().unwrap_or(0);
        let has_colors = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        let prefixes = ids.iter().zip(&plan.instances).map(|(id, instance)| {
            let text = format!("{id}{} |", " ".repeat(width.saturating_sub(id.width())));
            let color = COLORS[instance.device % COLORS.len()];
            if has_colors { format!("\x1b[{color}m{text}\x1b[0m ") } else { text + " " }
        });
        Ok(Self { outlet: Outlet::standard()?, prefixes: prefixes.collect(), witness })
    }

    pub fn pass_on(&mut self, instance: usize, lines: &str) {
        self.outlet.take_gap(false).into_iter().for_each(|text| self.say(text));
        let text = lines.lines().flat_map(|line| [&self.prefixes[instance], line, "\n"]).collect();
        self.outlet.offer(text, lines.lines().count());
    }

    pub fn say(&mut self, text: impl Display) {
        let line = format!("fmq: {}\n", plain(&text.to_string()));
        let _ = self.witness.as_mut().map(|witness| witness.write_all(line.as_bytes()));
        self.outlet.write(Stream::Errors, line);
    }

    /// Lets a `fmq run --detach` return.
    pub fn dismiss_witness(&mut self) {
        let _ = self.witness.take().map(|mut witness| witness.write_all(&[IN_BACKGROUND]));
    }

    pub fn flush(&mut self, should_give_up: impl FnMut() -> bool) {
        self.outlet.take_gap(true).into_iter().for_each(|text| self.say(text));
        self.outlet.flush(should_give_up);
    }
}

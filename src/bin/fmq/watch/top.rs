//! `fmq top`: takes pictures on one thread and reads keys on another, so that a silent device delays no key.

use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use fmq::device::Signals;
use fmq::device::remote::Run;
use fmq::error::{Context, Result, bail};
use fmq::os::{self, Deadline, Latch};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use super::screen::Screen;
use super::{Choice, Picture};
use crate::text::parse_seconds;

/// The first rates come sooner than the rest.
const FIRST_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// The time between two updates
    #[arg(long, default_value = "1", value_parser = parse_seconds, value_name = "SECONDS")]
    interval: Duration,
}

enum News {
    Picture(Picture),
    Terminal(Event),
    End,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let (run, interval) = (arguments.choice.one()?, arguments.interval);
    if !stdin().is_terminal() || !stdout().is_terminal() {
        bail!(Config, "top needs a terminal; in a script, use `fmq status`");
    }
    let mut screen = Screen::new(Picture::take(&run, None));
    let (signals, never, (tell, news)) = (Signals::catch()?, Latch::new()?, mpsc::channel());
    let (first, tell_picture, tell_signal) = (screen.picture().clone(), tell.clone(), tell.clone());
    os::spawn("fmq-pictures", move || take_pictures(&run, first, interval, &tell_picture))?;
    os::spawn("fmq-signals", move || signals.wait(&never).map(|_| tell_signal.send(News::End).is_ok()))?;

    let mut terminal = ratatui::try_init().context("set up the terminal")?;
    let shown = os::spawn("fmq-keys", move || read_keys(&tell)).and_then(|_| {
        loop {
            terminal.draw(|frame| screen.draw(frame)).context("draw")?;
            match news.recv().unwrap_or(News::End) {
                News::End => return Ok(ExitCode::SUCCESS),
                News::Picture(picture) => screen.show(picture),
                News::Terminal(Event::Key(key)) => screen.obey(key.code),
                News::Terminal(_) => {}
            }
        }
    });
    // Neither can be helped if the terminal has gone.
    let _ = (terminal.show_cursor(), ratatui::try_restore());
    shown
}

fn take_pictures(run: &Run, mut last: Picture, interval: Duration, tell: &Sender<News>) {
    let mut due = Deadline::after(interval.min(FIRST_INTERVAL));
    while os::sleep(due).is_ok() {
        due = Deadline::after(interval);
        last = Picture::take(run, Some(&last));
        if tell.send(News::Picture(last.clone())).is_err() {
            return;
        }
    }
}

fn read_keys(tell: &Sender<News>) {
    let ends = |event: &Event| {
        event.as_key_event().is_some_and(|key| {
            matches!(key.code, KeyCode::Char('q') | KeyCode::Esc)
                || (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL)
        })
    };
    while let Some(event) = event::read().ok().filter(|event| !ends(event)) {
        let _ = tell.send(News::Terminal(event));
    }
    let _ = tell.send(News::End);
}

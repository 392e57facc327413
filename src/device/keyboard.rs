//! Interactive control: FairMQ's keys, from a terminal or a pipe.

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::stdio::stdin;
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

use super::controller::Pilot;
use super::{Progress, State, Transition};
use crate::config::Value;
use crate::logging::{self, Output, Severity, Verbosity, log};
use crate::os::{self, Deadline};

const HELP: &str = "
Keys:  up    i init device   b bind   x connect   j init task   r run
       down  s stop   t reset task   d reset device   q quit
       show  c state   p peers   h this text
       log   k fewer lines   l more lines   n longer prefix   m shorter prefix

";

/// Obeys keys from the time the device first runs. After the end of input, the device goes on as under `static`.
pub fn serve(pilot: &Pilot) {
    let machine = pilot.device.machine();
    machine.wait_until(Deadline::Never, |_| !pilot.is_starting() || pilot.dismissed.is_raised());
    if !pilot.is_attending() {
        return;
    }
    let terminal = Terminal::without_line_editing();
    if terminal.is_some() {
        logging::print(HELP);
    }
    // Keys from a pipe arrive all at once, and each is meant for the state that the one before it leads to.
    let settle = || machine.wait_until(Deadline::Never, |progress| is_settled(progress) || !pilot.is_attending());
    while let Some(key) = next_key(pilot) {
        if terminal.is_none() && key != b'q' {
            settle();
        }
        obey(pilot, key);
    }
    settle();
    pilot.stop_attending();
}

fn is_settled(progress: &Progress) -> bool {
    let is_passing = progress.state == State::InitializingDevice || progress.state.after(Transition::Auto).is_some();
    progress.next.is_none() && !progress.is_entering && !is_passing
}

fn next_key(pilot: &Pilot) -> Option<u8> {
    while pilot.is_attending() {
        let mut watched = [PollFd::from_borrowed_fd(stdin(), PollFlags::IN), pilot.dismissed.poll_fd()];
        os::poll(&mut watched, Deadline::Never).ok()?;
        let mut key = [0u8];
        if !watched[0].revents().is_empty() {
            match rustix::io::read(stdin(), &mut key) {
                Ok(1) if key[0].is_ascii_graphic() => return Some(key[0]),
                Ok(1) | Err(Errno::INTR | Errno::AGAIN) => {}
                _ => break,
            }
        }
    }
    None
}

fn obey(pilot: &Pilot, key: u8) {
    let device = &pilot.device;
    let transition = match key {
        b'i' => Transition::InitDevice,
        b'b' => Transition::Bind,
        b'x' => Transition::Connect,
        b'j' => Transition::InitTask,
        b'r' => Transition::Run,
        b's' => Transition::Stop,
        b't' => Transition::ResetTask,
        b'd' => Transition::ResetDevice,
        b'q' => Transition::End,
        b'c' => return log!(State, "{}", device.machine.state()),
        b'h' => return logging::print(HELP),
        b'p' => {
            let channels = device.channels.table().iter().map(|(group, index)| &group.channels[index]);
            return channels.for_each(|it| log!(Info, "{}: {} peers connected", it.name(), it.peer_count()));
        }
        b'k' | b'l' => {
            let now = device.config().text("severity").and_then(|name| Severity::from_name(&name).ok());
            let now = now.unwrap_or(Output::Console.threshold()) as usize;
            let next = Severity::from_index(neighbour(now, key == b'k')).filter(|&next| next != Severity::Nolog);
            return turn(pilot, "severity", next.map(Severity::name));
        }
        b'n' | b'm' => {
            let now = device.config().text("verbosity").and_then(|name| name.parse().ok());
            let now = now.unwrap_or(logging::verbosity()) as usize;
            return turn(pilot, "verbosity", Verbosity::from_index(neighbour(now, key == b'n')).map(Verbosity::name));
        }
        _ => return log!(Warn, "key {:?} does nothing; h lists the keys", char::from(key)),
    };
    if !pilot.has_control() {
        log!(Warn, "key {:?} is ignored, because another controller has taken over", char::from(key));
    } else if transition == Transition::End {
        pilot.exit_now();
    } else {
        pilot.forget_goal();
        device.machine.request(transition).unwrap_or_else(|cause| log!(Warn, "{cause}"));
    }
}

fn neighbour(index: usize, upward: bool) -> usize {
    if upward { index + 1 } else { index.wrapping_sub(1) }
}

/// Changes a log option through its property, which a host that has its own logger follows too.
fn turn(pilot: &Pilot, option: &str, name: Option<&str>) {
    if let Some(name) = name.map(str::to_ascii_lowercase) {
        logging::print(&format!("{option}: {name}\n"));
        pilot.device.config().set(option, Value::Text(name));
    }
}

/// The settings to restore.
pub struct Terminal(Termios);

impl Terminal {
    /// `None` unless the input is a terminal and this program is its foreground job.
    pub fn without_line_editing() -> Option<Self> {
        termios::tcgetpgrp(stdin()).ok().filter(|&owner| owner == rustix::process::getpgrp())?;
        let before = termios::tcgetattr(stdin()).ok()?;
        let mut wanted = before.clone();
        wanted.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        wanted.special_codes[SpecialCodeIndex::VMIN] = 1;
        termios::tcsetattr(stdin(), OptionalActions::Now, &wanted).ok()?;
        Some(Self(before))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

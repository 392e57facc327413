//! `fmq ctl`: orders for the devices of a run. They go to many at once, in waves where the order matters.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use fmq::device::remote::{Answer, Request, Run};
use fmq::device::{State, Transition};
use fmq::error::{Error, ErrorKind, Result, bail};
use fmq::logging::print;
use fmq::os::Deadline;
use fmq::text::{closest, plain};

use crate::text::{parse_seconds, print_json};
use crate::watch::{self, Choice, Device, Link, Picture, Presence};
use crate::waypoint;

const NO_ANSWER: u8 = 3;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a start waits for planned peers. Some may never come, as when their device has ended.
const PEER_TIME: Duration = Duration::from_secs(3);
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// How often `stop` says what it is waiting for.
const NOTICE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if each device did it, 1 if one refused or failed or there is no run, 2 on a \
    mistake in the command line, 3 if one did not get there in time.")]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// A device's id, or a group's name. It may be repeated [default: all devices]
    #[arg(long = "device", short, global = true, value_name = "NAME", allow_hyphen_values = true)]
    devices: Vec<String>,
    /// Give up waiting after this long [default: 30, and no limit for `stop`]
    #[arg(long, global = true, value_parser = parse_seconds, value_name = "SECONDS")]
    timeout: Option<Duration>,
    /// Print each device's answer as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// End the run, or the devices, losing nothing that is queued
    Stop {
        /// Do not wait for queues to drain
        #[arg(long)]
        now: bool,
    },
    /// Take each transition on the way to a state, such as READY, RUNNING or DEVICE_READY
    State {
        #[arg(value_parser = parse_name::<State>)]
        state: State,
    },
    /// Take one transition, such as STOP, RUN or RESET_TASK
    Transition {
        #[arg(value_parser = parse_name::<Transition>)]
        transition: Transition,
    },
    /// Print the property of this key, or else those whose keys start with it
    Get { key: Option<String> },
    /// Set properties. Most devices read them again when they are next initialised
    Set {
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = parse_setting)]
        settings: Vec<(String, String)>,
    },
    /// Add a destination or a source to an open channel, such as data or data[1]
    Attach { channel: String, address: String },
    /// Drop a destination or a source of an open channel
    Detach { channel: String, address: String },
    /// Change which brokers' queues the waypoints use
    #[command(subcommand)]
    Broker(waypoint::Change),
}

fn parse_name<T: std::str::FromStr<Err = Error>>(text: &str) -> Result<T> {
    text.replace(['-', '_'], " ").parse()
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}

struct Control<'a> {
    run: Run,
    names: &'a [String],
    deadline: Deadline,
    /// By label: the id and the latest answer, or `None` if that did not come in time.
    answers: BTreeMap<String, (String, Option<Answer>)>,
}

pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let limit = arguments.timeout.or((!matches!(arguments.verb, Verb::Stop { .. })).then_some(DEFAULT_TIMEOUT));
    let (run, deadline) = (arguments.choice.one()?, limit.map_or(Deadline::Never, Deadline::after));
    let mut control = Control { run, names: &arguments.devices, deadline, answers: BTreeMap::new() };
    let devices = control.find_named()?;
    match &arguments.verb {
        Verb::Stop { now } => control.stop(&devices, *now)?,
        Verb::State { state } => control.reach(&devices, *state),
        Verb::Transition { transition } => control.in_order(&devices, &Request::Transition(*transition)),
        Verb::Get { key } => control.get(&devices, key.as_deref().unwrap_or_default()),
        Verb::Set { settings } => {
            // A waypoint that is not running would keep it, for anyone to get.
            let mut queues =
                settings.iter().filter(|(key, urls)| matches!(&**key, "from" | "to") && urls.contains("amqp"));
            queues.try_for_each(|(_, urls)| waypoint::queue::refuse_password(urls))?;
            control.ask(&devices, &Request::Set(settings.iter().cloned().collect()));
        }
        Verb::Broker(change) => control.change_brokers(&devices, change)?,
        Verb::Attach { channel, address } | Verb::Detach { channel, address } => {
            if arguments.devices.is_empty() && devices.len() > 1 {
                bail!(Config, "say with --device whose channel {channel:?} is meant");
            }
            let (channel, endpoints) = (channel.clone(), address.clone());
            let is_attach = matches!(arguments.verb, Verb::Attach { .. });
            let request =
                if is_attach { Request::Attach { channel, endpoints } } else { Request::Detach { channel, endpoints } };
            control.ask(&devices, &request);
        }
    }
    Ok(control.report(arguments.json))
}

impl Control<'_> {
    /// The chosen devices that are there now.
    fn look(&self) -> Vec<Device> {
        let devices = Picture::take(&self.run, None).devices.into_iter();
        devices.filter(|device| device.is_present() && self.is_chosen(device)).collect()
    }

    fn is_chosen(&self, device: &Device) -> bool {
        self.names.is_empty() || self.names.iter().any(|name| is_called(device, name))
    }

    /// A device that was named and is not there has failed.
    fn find_named(&mut self) -> Result<Vec<Device>> {
        let mut devices = Picture::take(&self.run, None).devices;
        if let Some(name) = self.names.iter().find(|name| !devices.iter().any(|device| is_called(device, name))) {
            let meant = closest(name, devices.iter().flat_map(|device| [&*device.id, &*device.group]));
            let advice = meant.map_or("`fmq status` lists them".into(), |meant| format!("did you mean {meant:?}?"));
            bail!(Config, "run {:?} has no device or group {name:?}; {advice}", self.run.name());
        }
        devices.retain(|device| self.is_chosen(device));
        for absent in devices.extract_if(.., |device| !device.is_present()) {
            if self.names.contains(&absent.id) || absent.presence == Presence::Missing {
                self.note(&absent, Some(Answer::Failed("it is not running".into())));
            }
        }
        Ok(devices)
    }

    fn note(&mut self, device: &Device, answer: Option<Answer>) {
        self.answers.insert(device.label.clone(), (device.id.clone(), answer));
    }

    fn has_failed(&self, device: &Device) -> bool {
        self.answers.get(&device.label).is_some_and(|(_, answer)| complaint(answer).is_some())
    }

    /// Asks all at once, but for those that have failed already. A silent one is left alone, or it would obey much later.
    fn ask<'a>(&mut self, devices: impl IntoIterator<Item = &'a Device>, request: &Request) {
        let devices = devices.into_iter().filter(|device| !self.has_failed(device));
        let (silent, devices): (Vec<_>, Vec<_>) = devices.partition(|device| device.presence == Presence::Silent);
        silent.into_iter().for_each(|device| self.note(device, None));
        let (here, elsewhere): (Vec<&Device>, Vec<_>) = devices.into_iter().partition(|device| device.entry.is_some());
        let entries: Vec<_> = here.iter().filter_map(|device| device.entry.clone()).collect();
        let ids: Vec<_> = elsewhere.iter().map(|device| device.id.clone()).collect();
        let (link, timeout) = (Link(&self.run), self.deadline.remaining().unwrap_or(DEFAULT_TIMEOUT));
        let (answers, replies) = std::thread::scope(|scope| {
            let replies = (!ids.is_empty()).then(|| scope.spawn(|| link.ask(ids, request.clone(), timeout)));
            let answers = watch::ask_each(&entries, request, Deadline::after(timeout));
            (answers, replies.and_then(|thread| thread.join().ok()?.ok()?))
        });
        for (device, answer) in here.into_iter().zip(answers) {
            let answer = match answer {
                Err(cause) if cause.kind() == ErrorKind::Timeout => None,
                Err(cause) if cause.kind() == ErrorKind::NotFound => Some(Answer::Failed("it has ended".into())),
                answer => Some(answer.unwrap_or_else(|cause| Answer::Failed(cause.to_string()))),
            };
            self.note(device, answer);
        }
        let mut replies: HashMap<_, _> = replies.into_iter().flatten().collect();
        elsewhere.into_iter().for_each(|device| self.note(device, replies.remove(&device.id).flatten()));
    }

    /// Receivers start first, and senders stop first.
    fn in_order(&mut self, devices: &[Device], request: &Request) {
        let mut stages: Vec<_> = BTreeSet::from_iter(devices.iter().map(|device| device.stage)).into_iter().collect();
        match request {
            Request::Transition(Transition::Run) | Request::Reach(State::Running) => stages.reverse(),
            Request::Transition(Transition::Stop) | Request::Reach(State::Ready) => {}
            _ => return self.ask(devices, request),
        }
        stages.into_iter().for_each(|stage| self.ask(devices.iter().filter(|it| it.stage == stage), request));
    }

    fn reach(&mut self, devices: &[Device], goal: State) {
        let (running, resting): (Vec<_>, Vec<_>) =
            devices.iter().cloned().partition(|device| device.state == Some(State::Running));
        if goal != State::Running {
            if goal.after(Transition::Auto).is_none() && goal as u32 >= State::Idle as u32 {
                self.in_order(&running, &Request::Reach(State::Ready));
            }
            return self.ask(devices, &Request::Reach(goal));
        }
        self.ask(&resting, &Request::Reach(State::Ready));
        // So that no subscriber misses the start.
        let (mut devices, give_up) = (self.look(), self.deadline.min(Deadline::after(PEER_TIME)));
        while devices.iter().any(|it| it.state == Some(State::Ready) && it.lacks_peers()) && !give_up.has_passed() {
            std::thread::sleep(LOOK_INTERVAL);
            devices = self.look();
        }
        self.in_order(&devices, &Request::Reach(goal));
    }

    fn get(&mut self, devices: &[Device], key: &str) {
        self.ask(devices, &Request::Get(key.into()));
        for (_, answer) in self.answers.values_mut() {
            match answer {
                Some(Answer::Properties(found)) if found.contains_key(key) => found.retain(|known, _| known == key),
                Some(Answer::Properties(found)) if found.is_empty() => {
                    *answer = Some(Answer::Failed(format!("no property starts with {key:?}")));
                }
                _ => {}
            }
        }
    }

    fn change_brokers(&mut self, devices: &[Device], change: &waypoint::Change) -> Result<()> {
        let waypoints: Vec<_> =
            devices.iter().filter(|device| waypoint::brokers_down(&device.figures).is_some()).collect();
        self.ask(waypoints.iter().copied(), &Request::Get(String::new()));
        let known = waypoints.into_iter().filter_map(|device| match self.answers.get_mut(&device.label) {
            Some((_, Some(answer @ Answer::Properties(_)))) => match std::mem::replace(answer, Answer::Done) {
                Answer::Properties(found) => Some((device, found)),
                _ => None,
            },
            _ => None,
        });
        for (device, key, value) in change.settings(known.collect())? {
            self.ask([device], &Request::Set([(key.into(), value)].into()));
        }
        Ok(())
    }

    /// A device whose senders go on would never finish.
    fn check_senders(&self, devices: &[Device]) -> Result<()> {
        let all = Picture::take(&self.run, None).devices;
        let staying = all.iter().filter(|it| it.is_present() && it.finishing.is_none() && !self.is_chosen(it));
        let staying: HashMap<_, _> = staying.flat_map(|it| [(&it.id, it), (&it.group, it)]).collect();
        for device in devices {
            if let Some(sender) = device.senders.iter().find_map(|name| staying.get(name)) {
                let advice = "name its senders too, or give --now and lose what is queued for it";
                bail!(State, "{} cannot finish while {} sends to it; {advice}", device.label, sender.label);
            }
        }
        Ok(())
    }

    fn stop(&mut self, devices: &[Device], at_once: bool) -> Result<()> {
        if !at_once && !self.names.is_empty() {
            self.check_senders(devices)?;
        }
        self.answers.clear();
        let is_supervised = self.names.is_empty() && Link(&self.run).stop(at_once)?.is_some();
        let (planned, others): (Vec<_>, Vec<_>) = devices.iter().partition(|it| is_supervised && it.is_planned);
        planned.into_iter().for_each(|device| self.note(device, Some(Answer::Done)));
        self.ask(others, if at_once { &Request::Quit } else { &Request::Finish });
        let (mut nap, mut next_notice) = (LOOK_INTERVAL / 4, Deadline::after(NOTICE_INTERVAL));
        loop {
            let is_asked = |it: &Device| devices.iter().any(|asked| (&asked.id, asked.pid) == (&it.id, it.pid));
            let left: Vec<_> =
                self.look().into_iter().filter(|it| it.presence == Presence::Silent || is_asked(it)).collect();
            let is_supervisor_left = is_supervised && Link(&self.run).plan().map_or(true, |plan| plan.is_some());
            // A silent device may be what the others are waiting for.
            let is_hopeless = left.iter().any(|device| self.has_failed(device));
            if (left.is_empty() && !is_supervisor_left) || is_hopeless || self.deadline.has_passed() {
                self.answers.values_mut().for_each(|(_, answer)| *answer = Some(Answer::Done));
                left.iter().for_each(|device| self.note(device, None));
                left.first().inspect(|_| say_who_waits(&left));
                if left.is_empty() && is_supervisor_left {
                    bail!(Timeout, "the devices have ended, but `fmq run` has not");
                }
                return Ok(());
            }
            if next_notice.has_passed() {
                next_notice = Deadline::after(NOTICE_INTERVAL);
                say_who_waits(&left);
            }
            std::thread::sleep(nap);
            nap = (nap * 2).min(LOOK_INTERVAL * 10);
        }
    }

    fn report(&self, as_json: bool) -> ExitCode {
        for (label, (_, answer)) in &self.answers {
            complaint(answer).inspect(|complaint| say(&format!("{label}: {complaint}")));
            if let (Some(Answer::Properties(found)), false) = (answer, as_json) {
                let place = if self.answers.len() > 1 { format!("{label}: ") } else { String::new() };
                let line = |(key, value): (&String, &String)| format!("{place}{}={}\n", plain(key), plain(value));
                print(&found.iter().map(line).collect::<String>());
            }
        }
        if as_json {
            let describe = |(id, answer): &(String, Option<Answer>)| {
                let properties = if let Some(Answer::Properties(found)) = answer { Some(found) } else { None };
                serde_json::json!({ "id": id, "error": complaint(answer), "properties": properties })
            };
            print_json(&self.answers.values().map(describe).collect::<Vec<_>>());
        }
        match self.answers.values().filter(|(_, answer)| complaint(answer).is_some()).map(|(_, it)| it.is_some()).max()
        {
            None => ExitCode::SUCCESS,
            Some(true) => ExitCode::FAILURE,
            Some(false) => NO_ANSWER.into(),
        }
    }
}

fn is_called(device: &Device, name: &str) -> bool {
    [&device.id, &device.label, &device.group].iter().any(|known| *known == name)
}

fn complaint(answer: &Option<Answer>) -> Option<String> {
    match answer {
        None => Some("it does not answer, or did not get there in time".into()),
        Some(Answer::Failed(cause)) => Some(cause.clone()),
        Some(Answer::Controlled(name)) => Some(format!("{name:?} controls it; only `fmq ctl stop` overrides that")),
        Some(_) => None,
    }
}

/// Those furthest upstream, since the others wait for them.
fn say_who_waits(left: &[Device]) {
    for device in left.iter().take(3) {
        device.finishing.as_ref().inspect(|what| say(&format!("{} waits for {what}", device.label)));
    }
}

fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "fmq: {}", plain(line));
}

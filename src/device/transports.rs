//! A device's transports: at most one of each kind, from its first use until the device is reset.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::machine::Interrupt;
use crate::config::{Config, transport_options};
use crate::error::Result;
use crate::os::fork::Lineage;
use crate::os::lock;
use crate::transport::{Transport, TransportKind, TransportOptions, WindDown};

pub struct Transports {
    open: Mutex<Open>,
    /// Held while one is opened, which may take long. Interrupts do not wait for it.
    opening: Mutex<()>,
    /// Shared with the transports, and with one that is still being opened.
    is_leaving: Arc<AtomicBool>,
    lineage: Lineage,
}

#[derive(Default)]
struct Open {
    transports: Vec<Arc<Transport>>,
    interrupt: Interrupt,
    wind_down: Option<Arc<WindDown>>,
    is_in_a_hurry: bool,
    has_been_reset: bool,
}

impl Transports {
    pub fn new() -> Self {
        Self {
            open: Mutex::default(),
            opening: Mutex::default(),
            is_leaving: Arc::default(),
            lineage: Lineage::current(),
        }
    }

    pub fn get(&self, kind: TransportKind, config: &Config) -> Result<Arc<Transport>> {
        self.lineage.check()?;
        let _opening = lock(&self.opening);
        if let Some(found) = lock(&self.open).transports.iter().find(|transport| transport.kind() == kind) {
            return Ok(found.clone());
        }
        let options = TransportOptions {
            follows_reset: lock(&self.open).has_been_reset,
            is_leaving: self.is_leaving.clone(),
            ..transport_options(config)?
        };
        let transport = Transport::new(kind, &options)?;
        self.change(|open| open.transports.push(transport.clone()));
        Ok(transport)
    }

    pub fn set_interrupt(&self, interrupt: Interrupt) {
        self.change(|open| open.interrupt = interrupt);
    }

    pub fn follow(&self, wind_down: Arc<WindDown>) {
        self.change(|open| open.wind_down = Some(wind_down));
    }

    pub fn hurry(&self) {
        self.change(|open| open.is_in_a_hurry = true);
    }

    pub fn leave(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
        self.hurry();
    }

    pub fn release(&self) {
        let mut open = lock(&self.open);
        (open.is_in_a_hurry, open.has_been_reset) = (self.is_leaving.load(Ordering::Relaxed), true);
        let released = std::mem::take(&mut open.transports);
        drop(open);
        drop(released);
    }

    /// Makes a change, and brings each transport's latches into line. A forked child leaves its parent's alone.
    fn change(&self, change: impl FnOnce(&mut Open)) {
        let mut open = lock(&self.open);
        change(&mut open);
        if self.lineage.is_inherited() {
            return;
        }
        open.wind_down.iter().for_each(|it| it.set_ends_input(open.interrupt == Interrupt::Input));
        for transport in &open.transports {
            open.wind_down.iter().for_each(|it| transport.follow(it));
            if open.is_in_a_hurry {
                transport.hurry().raise();
            }
            match open.interrupt {
                Interrupt::All => transport.interrupt().raise(),
                _ => transport.interrupt().lower(),
            }
        }
    }
}

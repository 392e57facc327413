//! Which controller may change a device's state. Controllers are known by name.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::error::{Result, bail};
use crate::os::lock;

#[derive(Default)]
pub struct Control {
    holder: Mutex<Option<String>>,
    released: Condvar,
}

impl Control {
    pub fn holder(&self) -> Option<String> {
        lock(&self.holder).clone()
    }

    /// Succeeds if nobody else has control.
    pub fn take(&self, controller: &str) -> Result<()> {
        match lock(&self.holder).get_or_insert_with(|| controller.into()) {
            holder if holder == controller => Ok(()),
            holder => bail!(State, "{controller:?} cannot control the device, because {holder:?} does"),
        }
    }

    pub fn steal(&self, controller: &str) {
        *lock(&self.holder) = Some(controller.into());
    }

    /// Does nothing unless `controller` has control.
    pub fn release(&self, controller: &str) {
        let mut holder = lock(&self.holder);
        holder.take_if(|holder| holder == controller);
        self.released.notify_all();
    }

    pub fn wait_for_release(&self) {
        drop(self.released.wait_while(lock(&self.holder), |it| it.is_some()).unwrap_or_else(PoisonError::into_inner));
    }
}

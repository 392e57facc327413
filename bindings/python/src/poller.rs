//! Waiting on several channels.

use pyo3::prelude::*;

use crate::channel::Channel;
use crate::ffi::{Owned, check, output};
use crate::sys::*;
use crate::wait::{Closable, Timeout, patiently};

/// A wait enters all the channels, which also keeps a second thread from the poller.
#[pyclass(frozen, module = "fmq._fmq")]
pub struct Poller {
    handle: Owned<fmq_poller>,
    channels: Vec<Py<Channel>>,
}

impl Closable for Poller {
    fn closed(&self) -> Option<&str> {
        self.channels.iter().find_map(|channel| channel.get().closed())
    }
}

#[pymethods]
impl Poller {
    /// Each channel must come once, with its mask of events.
    #[new]
    fn new(py: Python<'_>, interests: Vec<(Py<Channel>, u32)>) -> PyResult<Self> {
        let handle = Owned::new(|out| unsafe { fmq_poller_new(out) })?;
        for (channel, events) in &interests {
            check(unsafe { fmq_poller_add(handle.raw(), channel.get().enter(py)?.raw, *events) })?;
        }
        Ok(Self { handle, channels: interests.into_iter().map(|(channel, _)| channel).collect() })
    }

    /// Returns the channels that are ready, each with its events.
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Vec<(Py<Channel>, u32)>> {
        let (poller, ms) = (self.handle.raw(), Timeout::new(timeout)?.ms);
        let _entered = self.channels.iter().map(|channel| channel.get().enter(py)).collect::<PyResult<Vec<_>>>()?;
        patiently(py, self, || ms, |ms| unsafe { fmq_poller_wait(poller, ms) })?;
        let mut ready = Vec::new();
        for (index, channel) in self.channels.iter().enumerate() {
            match output(|out| unsafe { fmq_poller_events(poller, index, out) })? {
                0 => {}
                events => ready.push((channel.clone_ref(py), events)),
            }
        }
        Ok(ready)
    }
}

//! Turns what the user passes to a send into a handle that no view can reach.

use std::rc::Rc;

use pyo3::prelude::*;

use crate::message::{Contents, Handle, Message};
use crate::stream;
use crate::sys::fmq_message;
use crate::transport::Allocator;

/// If it is dropped without [`Outgoing::sent`], the user's message gets its contents back.
pub struct Outgoing<'py> {
    /// Goes out in place of a buffer, or of contents that have a view.
    substitute: Option<Handle>,
    source: Option<(Bound<'py, Message>, Rc<Contents>)>,
}

impl<'py> Outgoing<'py> {
    #[inline]
    pub fn new(
        data: &Bound<'py, PyAny>,
        allocator: &mut Allocator<impl FnMut(*mut fmq_message, usize) -> PyResult<()>>,
    ) -> PyResult<Self> {
        let Ok(message) = data.cast_exact::<Message>() else {
            return Ok(Self { substitute: Some(allocator.copy_buffer(data)?), source: None });
        };
        let contents = message.get().contents()?;
        message.get().set(Err("is already being sent; to send its bytes twice, use share()"));
        let is_viewed = Rc::strong_count(&contents) > 1;
        let mut outgoing = Self { substitute: None, source: Some((message.clone(), contents.clone())) };
        if contents.has_writable_view() {
            let copy = outgoing.substitute.insert(allocator.copy_contents(&contents)?);
            stream::position_of(&contents.handle).map_or(Ok(()), |position| stream::set_position(copy, position))?;
        } else if is_viewed {
            outgoing.substitute = Some(contents.share()?);
        }
        Ok(outgoing)
    }

    #[inline]
    pub fn raw(&self) -> *mut fmq_message {
        let original = self.source.as_ref().map(|(_, contents)| &contents.handle);
        self.substitute.as_ref().or(original).map_or(std::ptr::null_mut(), Handle::raw)
    }

    #[inline]
    pub fn sent(&mut self) {
        if let Some((message, _)) = self.source.take() {
            message.get().set(Err("was sent; to keep its bytes, send message.share() in its place"));
        }
    }
}

impl Drop for Outgoing<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((message, contents)) = self.source.take() {
            message.get().set(Ok(contents));
        }
    }
}

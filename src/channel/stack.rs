//! A channel's socket, with a short cut for sends past a swap that is not in use.
//!
//! Such a send costs no call and no store of its own: the swap reads what it missed from the channel's counter.

use std::ops::{Deref, DerefMut};

use super::Counter;
use crate::error::Result;
use crate::message::Message;
use crate::stream::swap::{Swap, Tally};
use crate::transport::{Sent, Socket};

pub enum Stack {
    /// The swap is the outermost wrapper.
    Swapping(Box<Swap>),
    Other(Box<dyn Socket>),
}

impl Stack {
    /// A send's first try, which may refuse for any reason. [`Stack::follow_refusal`] must then be next.
    #[inline(always)]
    pub fn try_send_first(&mut self, parts: &mut [Message], sent: &Counter) -> Result<Sent> {
        match self {
            Self::Other(socket) => socket.try_send(parts),
            Self::Swapping(swap) => swap.short_cut(sent.bytes()).map_or(Ok(Sent::Blocked), |it| it.try_send(parts)),
        }
    }

    /// Turns that refusal into what `try_send` would have said.
    pub fn follow_refusal(&mut self, parts: &mut [Message], refusal: Sent, sent: &Counter) -> Result<Sent> {
        match self {
            Self::Other(_) => Ok(refusal),
            Self::Swapping(swap) => {
                swap.catch_up(tally_of(sent));
                swap.send_slowly(parts)
            }
        }
    }

    /// The socket, for any other way to send.
    #[inline(always)]
    pub fn caught_up(&mut self, sent: &Counter) -> &mut dyn Socket {
        if let Self::Swapping(swap) = self {
            swap.catch_up(tally_of(sent));
        }
        &mut **self
    }

    pub fn into_socket(self) -> Box<dyn Socket> {
        match self {
            Self::Swapping(swap) => swap,
            Self::Other(socket) => socket,
        }
    }
}

fn tally_of(counter: &Counter) -> Tally {
    Tally { messages: counter.messages(), bytes: counter.bytes() }
}

impl Deref for Stack {
    type Target = dyn Socket;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Swapping(swap) => &**swap,
            Self::Other(socket) => &**socket,
        }
    }
}

impl DerefMut for Stack {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Swapping(swap) => &mut **swap,
            Self::Other(socket) => &mut **socket,
        }
    }
}

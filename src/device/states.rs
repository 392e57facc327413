//! FairMQ's states and transitions, with its numbers and names.

use crate::text::named_enum;

named_enum! {
    pub enum State as "state" {
        Undefined = "UNDEFINED",
        Ok = "OK",
        Error = "ERROR",
        Idle = "IDLE",
        InitializingDevice = "INITIALIZING DEVICE",
        Initialized = "INITIALIZED",
        Binding = "BINDING",
        Bound = "BOUND",
        Connecting = "CONNECTING",
        DeviceReady = "DEVICE READY",
        InitializingTask = "INITIALIZING TASK",
        Ready = "READY",
        Running = "RUNNING",
        ResettingTask = "RESETTING TASK",
        ResettingDevice = "RESETTING DEVICE",
        Exiting = "EXITING",
    }
}

named_enum! {
    pub enum Transition as "transition" {
        Auto = "AUTO",
        InitDevice = "INIT DEVICE",
        CompleteInit = "COMPLETE INIT",
        Bind = "BIND",
        Connect = "CONNECT",
        InitTask = "INIT TASK",
        Run = "RUN",
        Stop = "STOP",
        ResetTask = "RESET TASK",
        ResetDevice = "RESET DEVICE",
        End = "END",
        ErrorFound = "ERROR FOUND",
    }
}

impl State {
    /// Where a transition leads, if it is allowed here.
    pub fn after(self, transition: Transition) -> Option<Self> {
        Some(match (self, transition) {
            (Self::Idle, Transition::InitDevice) => Self::InitializingDevice,
            (Self::InitializingDevice, Transition::CompleteInit) => Self::Initialized,
            (Self::Initialized, Transition::Bind) => Self::Binding,
            (Self::Binding, Transition::Auto) => Self::Bound,
            (Self::Bound, Transition::Connect) => Self::Connecting,
            (Self::Connecting | Self::ResettingTask, Transition::Auto) => Self::DeviceReady,
            (Self::DeviceReady, Transition::InitTask) => Self::InitializingTask,
            (Self::InitializingTask, Transition::Auto) | (Self::Running, Transition::Stop) => Self::Ready,
            (Self::Ready, Transition::Run) => Self::Running,
            (Self::Ready, Transition::ResetTask) => Self::ResettingTask,
            (Self::Initialized | Self::Bound | Self::DeviceReady, Transition::ResetDevice) => Self::ResettingDevice,
            (Self::ResettingDevice, Transition::Auto) => Self::Idle,
            (Self::Idle, Transition::End) => Self::Exiting,
            (_, Transition::ErrorFound) if !self.is_final() => Self::Error,
            _ => return None,
        })
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Exiting | Self::Error)
    }

    /// What a controller asks for here on the way to `RUNNING`.
    pub fn toward_running(self) -> Option<Transition> {
        use Transition::{Bind, CompleteInit, Connect, InitDevice, InitTask, Run};
        self.first_allowed([InitDevice, CompleteInit, Bind, Connect, InitTask, Run])
    }

    /// What a controller asks for here on the way to `EXITING`.
    pub fn toward_exit(self) -> Option<Transition> {
        use Transition::{CompleteInit, End, ResetDevice, ResetTask, Stop};
        self.first_allowed([Stop, ResetTask, ResetDevice, CompleteInit, End])
    }

    /// What a controller asks for here on the way to `wanted`, which is `EXITING` or lies from `IDLE` to `RUNNING`.
    pub fn toward(self, wanted: Self) -> Option<Transition> {
        if (self as u32) < wanted as u32 && wanted != Self::Exiting {
            self.toward_running()
        } else {
            self.toward_exit()
        }
    }

    fn first_allowed(self, transitions: impl IntoIterator<Item = Transition>) -> Option<Transition> {
        transitions.into_iter().find(|&transition| self.after(transition).is_some())
    }
}

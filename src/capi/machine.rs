//! States, transitions and the state machine.

use std::ffi::{c_char, c_int, c_void};

use super::ffi::{self, Owned, answer, borrow, constant, fmq_release_fn, handle, text};
use super::result::{callback_error, fmq_result, guard, guard_or};
use crate::device::{Machine, Progress, State, Transition};
use crate::error::Result;
use crate::os::Deadline;

/// FairMQ's state machine: that of a device, or one on its own. Any thread may use it.
pub struct fmq_machine;
handle!(fmq_machine, Machine, "the state machine");

/// States, with FairMQ's numbers. A machine starts in `FMQ_STATE_IDLE`.
pub const FMQ_STATE_UNDEFINED: u32 = 0;
pub const FMQ_STATE_OK: u32 = 1;
pub const FMQ_STATE_ERROR: u32 = 2;
pub const FMQ_STATE_IDLE: u32 = 3;
pub const FMQ_STATE_INITIALIZING_DEVICE: u32 = 4;
pub const FMQ_STATE_INITIALIZED: u32 = 5;
pub const FMQ_STATE_BINDING: u32 = 6;
pub const FMQ_STATE_BOUND: u32 = 7;
pub const FMQ_STATE_CONNECTING: u32 = 8;
pub const FMQ_STATE_DEVICE_READY: u32 = 9;
pub const FMQ_STATE_INITIALIZING_TASK: u32 = 10;
pub const FMQ_STATE_READY: u32 = 11;
pub const FMQ_STATE_RUNNING: u32 = 12;
pub const FMQ_STATE_RESETTING_TASK: u32 = 13;
pub const FMQ_STATE_RESETTING_DEVICE: u32 = 14;
pub const FMQ_STATE_EXITING: u32 = 15;

/// Transitions, with FairMQ's numbers.
pub const FMQ_TRANSITION_AUTO: u32 = 0;
pub const FMQ_TRANSITION_INIT_DEVICE: u32 = 1;
pub const FMQ_TRANSITION_COMPLETE_INIT: u32 = 2;
pub const FMQ_TRANSITION_BIND: u32 = 3;
pub const FMQ_TRANSITION_CONNECT: u32 = 4;
pub const FMQ_TRANSITION_INIT_TASK: u32 = 5;
pub const FMQ_TRANSITION_RUN: u32 = 6;
pub const FMQ_TRANSITION_STOP: u32 = 7;
pub const FMQ_TRANSITION_RESET_TASK: u32 = 8;
pub const FMQ_TRANSITION_RESET_DEVICE: u32 = 9;
pub const FMQ_TRANSITION_END: u32 = 10;
pub const FMQ_TRANSITION_ERROR_FOUND: u32 = 11;

const _: () = assert!(FMQ_STATE_EXITING == State::Exiting as u32);
const _: () = assert!(FMQ_TRANSITION_ERROR_FOUND == Transition::ErrorFound as u32);

/// Tells that a state was entered. Anything but `FMQ_OK` leads to ERROR.
///
/// It runs on the thread that runs the machine, with no lock held, and may ask for a transition.
pub type fmq_state_fn = Option<unsafe extern "C" fn(state: u32, user: *mut c_void) -> c_int>;

/// Tells that a transition was accepted. It runs on the thread that asked, before the new state is entered.
pub type fmq_transition_fn = Option<unsafe extern "C" fn(transition: u32, user: *mut c_void)>;

pub(super) fn to_transition(number: u32) -> Result<Transition> {
    constant(number, Transition::from_index, "FMQ_TRANSITION_*")
}

unsafe fn tell(callback: fmq_state_fn, state: State, user: *mut c_void) -> Result<()> {
    match callback.map_or(0, |callback| unsafe { callback(state as u32, user) }) {
        0 => Ok(()),
        code => Err(callback_error(code).at(format_args!("on entering {state}"))),
    }
}

/// Makes a state machine with no device around it. Free it with `fmq_machine_free`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_new(out: *mut *mut fmq_machine) -> fmq_result {
    unsafe { answer(out, || Ok(ffi::from_box(Box::new(Machine::new(|_| ()))))) }
}

/// Runs a machine from `fmq_machine_new` on this thread, until EXITING. It fails if the machine ends in ERROR.
///
/// For each new state it calls `prepare`, the subscribers and `handle`. Both may be null. Threads: any, once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_run(
    machine: *mut fmq_machine,
    prepare: fmq_state_fn,
    handle: fmq_state_fn,
    user: *mut c_void,
) -> fmq_result {
    guard(|| unsafe { borrow(machine)?.run(&|state| tell(prepare, state, user), &|state| tell(handle, state, user)) })
}

/// Frees a machine from `fmq_machine_new`. Null is allowed. Threads: any, once the others are done with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_free(machine: *mut fmq_machine) {
    ffi::release(unsafe { ffi::into_box(machine) });
}

/// Asks for one of `FMQ_TRANSITION_*`, whoever has control, and does not wait for the new state.
///
/// It is `FMQ_ERROR_STATE` if the state does not allow it, or if another is pending. `FMQ_TRANSITION_ERROR_FOUND`
/// overrides a pending one. Threads: any, but not a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_request(machine: *mut fmq_machine, transition: u32) -> fmq_result {
    guard(|| unsafe { borrow(machine) }?.request(to_transition(transition)?))
}

/// The current state, or `FMQ_STATE_UNDEFINED` for null. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_state(machine: *const fmq_machine) -> u32 {
    guard_or(FMQ_STATE_UNDEFINED, || Ok(unsafe { borrow(machine) }?.state() as u32))
}

/// Whether the current state's work should end, since a transition or the end of the program is pending.
///
/// It costs one load. True for null. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_is_pending(machine: *const fmq_machine) -> bool {
    guard_or(true, || Ok(unsafe { borrow(machine) }?.must_yield()))
}

/// Sleeps until `fmq_machine_is_pending`, or for `timeout_ms` if that is not negative, and returns it. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_wait_pending(machine: *const fmq_machine, timeout_ms: i32) -> bool {
    guard_or(true, || Ok(unsafe { borrow(machine) }?.wait_until(Deadline::after_ms(timeout_ms), Progress::must_yield)))
}

/// Takes the oldest state from the machine's queue of entered states, so that a controller misses none.
///
/// It waits for one, for `timeout_ms` if that is not negative. After the end, it repeats the last. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_next_state(
    machine: *mut fmq_machine,
    timeout_ms: i32,
    out: *mut u32,
) -> fmq_result {
    unsafe { answer(out, || Ok(borrow(machine)?.next_entered(Deadline::after_ms(timeout_ms))? as u32)) }
}

/// Takes states from that queue up to `state`. It is `FMQ_ERROR_STATE` if the machine ends first. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_wait_state(machine: *mut fmq_machine, state: u32, timeout_ms: i32) -> fmq_result {
    guard(|| {
        let state = constant(state, State::from_index, "FMQ_STATE_*")?;
        unsafe { borrow(machine) }?.wait_for_state(state, Deadline::after_ms(timeout_ms))
    })
}

/// Asks for each transition on the way to `state`, whoever has control, and returns once that is entered.
///
/// `state` is EXITING, or lies from IDLE to RUNNING. It is `FMQ_ERROR_STATE` if the machine ends first. Threads: any
/// but the machine's own, with one at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_move_to(machine: *mut fmq_machine, state: u32) -> fmq_result {
    guard(|| unsafe { borrow(machine) }?.move_to(constant(state, State::from_index, "FMQ_STATE_*")?))
}

/// Calls `callback` for IDLE when the machine starts, and for each new state before that state's work.
///
/// Subscribers run in the order of the number that their `name` starts with, and then of their arrival. Otherwise as
/// `fmq_config_subscribe`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_subscribe_states(
    machine: *mut fmq_machine,
    name: *const c_char,
    callback: fmq_state_fn,
    user: *mut c_void,
    release: fmq_release_fn,
) -> fmq_result {
    guard(|| {
        let user = Owned::new(user, release);
        callback.ok_or_else(|| ffi::null("callback"))?;
        let (machine, name) = unsafe { (borrow(machine)?, text(name, "name")?) };
        machine.state_subscribers().add(name, Box::new(move |state| unsafe { tell(callback, state, user.get()) }));
        Ok(())
    })
}

/// Like `fmq_machine_subscribe_states`, for each transition that is accepted. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_subscribe_transitions(
    machine: *mut fmq_machine,
    name: *const c_char,
    callback: fmq_transition_fn,
    user: *mut c_void,
    release: fmq_release_fn,
) -> fmq_result {
    guard(|| {
        let (user, callback) = (Owned::new(user, release), callback.ok_or_else(|| ffi::null("callback"))?);
        let forward = move |transition| unsafe { callback(transition as u32, user.get()) };
        unsafe { borrow(machine)?.transition_subscribers().add(text(name, "name")?, Box::new(forward)) };
        Ok(())
    })
}

/// Ends a subscription to states, as `fmq_config_unsubscribe` does. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_unsubscribe_states(machine: *mut fmq_machine, name: *const c_char) -> fmq_result {
    guard(|| {
        unsafe { borrow(machine)?.state_subscribers().remove(text(name, "name")?) };
        Ok(())
    })
}

/// Ends a subscription to transitions, as `fmq_config_unsubscribe` does. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_machine_unsubscribe_transitions(
    machine: *mut fmq_machine,
    name: *const c_char,
) -> fmq_result {
    guard(|| {
        unsafe { borrow(machine)?.transition_subscribers().remove(text(name, "name")?) };
        Ok(())
    })
}

/// A state's name, such as "DEVICE READY", or "" if there is none. The text is static. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_state_name(state: u32) -> *const c_char {
    State::from_index(state as usize).map_or(c"".as_ptr(), State::c_name)
}

/// The state of a name. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_state_from_name(name: *const c_char, out: *mut u32) -> fmq_result {
    unsafe { answer(out, || Ok(text(name, "name")?.parse::<State>()? as u32)) }
}

/// A transition's name, such as "INIT TASK", or "" if there is none. The text is static. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_transition_name(transition: u32) -> *const c_char {
    Transition::from_index(transition as usize).map_or(c"".as_ptr(), Transition::c_name)
}

/// The transition of a name. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_transition_from_name(name: *const c_char, out: *mut u32) -> fmq_result {
    unsafe { answer(out, || Ok(text(name, "name")?.parse::<Transition>()? as u32)) }
}

// A device's states and transitions, and their names.

#pragma once

#include <fmq.h>

#include <ostream>
#include <stdexcept>
#include <string>

namespace fair::mq {

enum class State : int {
    Undefined = FMQ_STATE_UNDEFINED,
    Ok = FMQ_STATE_OK,
    Error = FMQ_STATE_ERROR,
    Idle = FMQ_STATE_IDLE,
    InitializingDevice = FMQ_STATE_INITIALIZING_DEVICE,
    Initialized = FMQ_STATE_INITIALIZED,
    Binding = FMQ_STATE_BINDING,
    Bound = FMQ_STATE_BOUND,
    Connecting = FMQ_STATE_CONNECTING,
    DeviceReady = FMQ_STATE_DEVICE_READY,
    InitializingTask = FMQ_STATE_INITIALIZING_TASK,
    Ready = FMQ_STATE_READY,
    Running = FMQ_STATE_RUNNING,
    ResettingTask = FMQ_STATE_RESETTING_TASK,
    ResettingDevice = FMQ_STATE_RESETTING_DEVICE,
    Exiting = FMQ_STATE_EXITING,
};

enum class Transition : int {
    Auto = FMQ_TRANSITION_AUTO,
    InitDevice = FMQ_TRANSITION_INIT_DEVICE,
    CompleteInit = FMQ_TRANSITION_COMPLETE_INIT,
    Bind = FMQ_TRANSITION_BIND,
    Connect = FMQ_TRANSITION_CONNECT,
    InitTask = FMQ_TRANSITION_INIT_TASK,
    Run = FMQ_TRANSITION_RUN,
    Stop = FMQ_TRANSITION_STOP,
    ResetTask = FMQ_TRANSITION_RESET_TASK,
    ResetDevice = FMQ_TRANSITION_RESET_DEVICE,
    End = FMQ_TRANSITION_END,
    ErrorFound = FMQ_TRANSITION_ERROR_FOUND,
};

// These four throw `std::out_of_range` for an unknown number or name.
std::string GetStateName(State state);
std::string GetTransitionName(Transition transition);
State GetState(const std::string &name);
Transition GetTransition(const std::string &name);

std::ostream &operator<<(std::ostream &out, const State &state);
std::ostream &operator<<(std::ostream &out, const Transition &transition);

// The device that a caller waits for has ended in ERROR.
struct DeviceErrorState : std::runtime_error {
    using std::runtime_error::runtime_error;
};

} // namespace fair::mq

// The state machine: that of a device, or one on its own.

#pragma once

#include <fairmq/States.h>

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

namespace fair::mq {

// Any thread may ask for transitions and subscribe. The one in `ProcessWork` enters the states.
class StateMachine {
  public:
    // The machine was sent to ERROR.
    struct ErrorStateException : std::runtime_error {
        using std::runtime_error::runtime_error;
    };

    StateMachine();
    StateMachine(const StateMachine &) = delete;
    StateMachine &operator=(const StateMachine &) = delete;
    ~StateMachine();

    // The same machine, for fmq.h. It is lent for as long as this object exists.
    fmq_machine *Handle() const { return fHandle; }

    // A machine is in IDLE from the start, so this has nothing to do.
    void Start() {}

    // Enters each state that is asked for, until EXITING. After ERROR, it throws the exception that led there.
    void ProcessWork();

    // Does not wait for the new state. False if the state does not allow the transition, or another is pending.
    bool ChangeState(Transition transition);
    bool ChangeState(const std::string &transition);

    State GetCurrentState() const;
    std::string GetCurrentStateName() const;

    bool NewStatePending() const { return fmq_machine_is_pending(fHandle); }
    void WaitForPendingState() const;
    bool WaitForPendingStateFor(int milliseconds) const;

    // For each state, `ProcessWork` calls the first of these, the subscribers, and then the second.
    void PrepareState(std::function<void(const State)> callback);
    void HandleStates(std::function<void(const State)> callback);
    void StopHandlingStates();

    // Subscribers run in the order of the number that their key starts with, and then of their arrival.
    //
    // A key may have several callbacks, which all end when it unsubscribes.
    void SubscribeToStateChange(const std::string &key, std::function<void(const State)> callback);
    void UnsubscribeFromStateChange(const std::string &key);

    // `callback` runs on the thread that asks for the transition.
    void SubscribeToNewTransition(const std::string &key, std::function<void(const Transition)> callback);
    void UnsubscribeFromNewTransition(const std::string &key);

  private:
    friend class Device;
    struct Callbacks;

    explicit StateMachine(fmq_machine *lent);

    // Calls `run`, which runs a machine, and turns its failure into an exception.
    static void RunOrThrow(const std::function<fmq_result()> &run);

    std::unique_ptr<Callbacks> fCallbacks;
    std::unique_ptr<fmq_machine, void (*)(fmq_machine *)> fOwned{nullptr, fmq_machine_free};
    fmq_machine *fHandle;
};

} // namespace fair::mq

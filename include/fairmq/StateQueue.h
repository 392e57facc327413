// Hands states from a subscription to a controller's thread.

#pragma once

#include <fairmq/States.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <queue>
#include <utility>

namespace fair::mq {

// ERROR is never taken from the queue: each wait that reaches it throws `DeviceErrorState`.
//
// The caller's conditions and actions run under the queue's lock.
class StateQueue {
  public:
    // Whether a state was taken, and which. Without one, it is `State::Ok`.
    using Taken = std::pair<bool, State>;

    void Push(State state);
    void Clear();

    template <typename Action> void Push(State state, Action &&action) {
        Notify([&] {
            fStates.push(state);
            action();
        });
    }

    // Runs `action`, and has the waiters look at their conditions again.
    template <typename Action> void Notify(Action &&action) {
        Locked([&] {
            action();
            fChanged.notify_all();
        });
    }

    template <typename Action> void Locked(Action &&action) {
        const std::lock_guard<std::mutex> lock(fMutex);
        action();
    }

    State WaitForNext();
    void WaitForState(State state);

    template <typename Duration> Taken WaitForNext(Duration &&timeout) {
        std::unique_lock<std::mutex> lock(fMutex);
        fChanged.wait_for(lock, timeout, [this] { return !fStates.empty(); });
        return Take();
    }

    template <typename Condition> Taken WaitForCustom(Condition &&condition) {
        std::unique_lock<std::mutex> lock(fMutex);
        fChanged.wait(lock, [&] { return condition(); });
        return Take();
    }

    template <typename Condition> Taken WaitForNextOrCustom(Condition &&condition) {
        return WaitForCustom([&] { return !fStates.empty() || condition(); });
    }

    template <typename Condition> void WaitForStateOrCustom(State state, Condition condition) {
        for (bool isMet = false; !isMet;) {
            if (WaitForCustom([&] { return (isMet = condition()) || !fStates.empty(); }) == Taken(true, state)) {
                return;
            }
        }
    }

  private:
    Taken Take();

    std::mutex fMutex;
    std::condition_variable fChanged;
    std::queue<State> fStates;
};

} // namespace fair::mq

// Cleaning up when a scope ends, by return or by exception.

#pragma once

#include <functional>
#include <utility>

namespace fair::mq::tools {

class CallOnDestruction {
  public:
    CallOnDestruction(std::function<void()> action, bool isArmed = true)
        : fAction(std::move(action)), fIsArmed(isArmed) {}
    ~CallOnDestruction() {
        if (fIsArmed) {
            fAction();
        }
    }

    void enable() { fIsArmed = true; }
    void disable() { fIsArmed = false; }

  private:
    std::function<void()> fAction;
    bool fIsArmed;
};

} // namespace fair::mq::tools

// StateMachine over an fmq_machine.

#include <fairmq/StateMachine.h>

#include "Calls.h"
#include "Catcher.h"

#include <fairlogger/Logger.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace fair::mq {

using namespace detail;

namespace {

using StateCallback = std::function<void(State)>;

// The library has one callback for each name, so each callback of a key gets a name of its own.
class Subscriptions {
  public:
    template <typename Value, typename Subscribe, typename Tell>
    void Add(Subscribe subscribe, fmq_machine *machine, const std::string &key, Tell tell,
             std::function<void(Value)> callback) {
        using Callback = decltype(callback);
        const std::string name = key + " #" + std::to_string(fNext++);
        Check(subscribe(machine, name.c_str(), tell, new Callback(std::move(callback)), Delete<Callback>));
        const std::lock_guard lock(fMutex);
        fNames[key].push_back(name);
    }

    void Remove(fmq_result (*unsubscribe)(fmq_machine *, const char *), fmq_machine *machine, const std::string &key) {
        std::unique_lock lock(fMutex);
        const auto entry = fNames.extract(key);
        lock.unlock();
        for (const std::string &name : entry ? entry.mapped() : std::vector<std::string>()) {
            Check(unsubscribe(machine, name.c_str()));
        }
    }

  private:
    std::atomic<uint64_t> fNext{0};
    std::mutex fMutex;
    std::unordered_map<std::string, std::vector<std::string>> fNames;
};

// The one callback that prepares states, or that handles them.
class Handler {
  public:
    void Set(const char *what, StateCallback callback) {
        std::shared_ptr<StateCallback> none;
        if (!std::atomic_compare_exchange_strong(&fCallback, &none, std::make_shared<StateCallback>(callback))) {
            LOG(error) << what << " was called before; the first callback stays";
        }
    }

    void Clear() { std::atomic_store(&fCallback, {}); }

    int Call(uint32_t state) const {
        return Guarded([&] {
            if (const auto callback = std::atomic_load(&fCallback)) {
                (*callback)(static_cast<State>(state));
            }
            return FMQ_OK;
        });
    }

  private:
    std::shared_ptr<StateCallback> fCallback;
};

template <typename Value> int Tell(uint32_t value, void *callback) {
    return Guarded([&] {
        (*static_cast<std::function<void(Value)> *>(callback))(static_cast<Value>(value));
        return FMQ_OK;
    });
}

} // namespace

struct StateMachine::Callbacks {
    Subscriptions states;
    Subscriptions transitions;
    Handler prepare;
    Handler handle;
};

StateMachine::StateMachine(fmq_machine *lent) : fCallbacks(std::make_unique<Callbacks>()), fHandle(lent) {}

StateMachine::StateMachine() : StateMachine(nullptr) {
    Check(fmq_machine_new(&fHandle));
    fOwned.reset(fHandle);
}

StateMachine::~StateMachine() = default;

void StateMachine::RunOrThrow(const std::function<fmq_result()> &run) {
    const Catcher catcher;
    const fmq_result result = run();
    catcher.Rethrow();
    if (result == FMQ_ERROR_STATE) {
        throw ErrorStateException(fmq_last_error());
    }
    Check(result);
}

void StateMachine::ProcessWork() {
    const auto prepare = [](uint32_t state, void *user) { return static_cast<Callbacks *>(user)->prepare.Call(state); };
    const auto handle = [](uint32_t state, void *user) { return static_cast<Callbacks *>(user)->handle.Call(state); };
    RunOrThrow([&] { return fmq_machine_run(fHandle, prepare, handle, fCallbacks.get()); });
}

bool StateMachine::ChangeState(Transition transition) {
    const Catcher catcher;
    if (fmq_machine_request(fHandle, static_cast<uint32_t>(transition)) != FMQ_OK) {
        LOG(state) << fmq_last_error();
        return false;
    }
    catcher.Rethrow();
    return true;
}

bool StateMachine::ChangeState(const std::string &transition) {
    return ChangeState(GetTransition(transition));
}

State StateMachine::GetCurrentState() const {
    return static_cast<State>(fmq_machine_state(fHandle));
}

std::string StateMachine::GetCurrentStateName() const {
    return GetStateName(GetCurrentState());
}

void StateMachine::WaitForPendingState() const {
    fmq_machine_wait_pending(fHandle, FMQ_WAIT_FOREVER);
}

bool StateMachine::WaitForPendingStateFor(int milliseconds) const {
    return fmq_machine_wait_pending(fHandle, std::max(milliseconds, 0));
}

void StateMachine::PrepareState(StateCallback callback) {
    fCallbacks->prepare.Set("PrepareState", std::move(callback));
}

void StateMachine::HandleStates(StateCallback callback) {
    fCallbacks->handle.Set("HandleStates", std::move(callback));
}

void StateMachine::StopHandlingStates() {
    fCallbacks->prepare.Clear();
    fCallbacks->handle.Clear();
}

void StateMachine::SubscribeToStateChange(const std::string &key, StateCallback callback) {
    fCallbacks->states.Add(fmq_machine_subscribe_states, fHandle, key, Tell<State>, std::move(callback));
}

void StateMachine::UnsubscribeFromStateChange(const std::string &key) {
    fCallbacks->states.Remove(fmq_machine_unsubscribe_states, fHandle, key);
}

void StateMachine::SubscribeToNewTransition(const std::string &key, std::function<void(Transition)> callback) {
    const auto tell = [](uint32_t transition, void *user) { Tell<Transition>(transition, user); };
    fCallbacks->transitions.Add(fmq_machine_subscribe_transitions, fHandle, key, tell, std::move(callback));
}

void StateMachine::UnsubscribeFromNewTransition(const std::string &key) {
    fCallbacks->transitions.Remove(fmq_machine_unsubscribe_transitions, fHandle, key);
}

} // namespace fair::mq

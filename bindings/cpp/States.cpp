// The names of states and transitions, and the queue of states.

#include <fairmq/StateQueue.h>
#include <fairmq/States.h>

namespace fair::mq {
namespace {

template <typename Enum> std::string NameOf(const char *(*name)(uint32_t), Enum value) {
    std::string found = name(static_cast<uint32_t>(value));
    if (found.empty()) {
        throw std::out_of_range(std::to_string(static_cast<int>(value)) + " is no state or transition");
    }
    return found;
}

template <typename Enum> Enum ValueOf(fmq_result (*find)(const char *, uint32_t *), const std::string &name) {
    uint32_t value = 0;
    if (find(name.c_str(), &value) != FMQ_OK) {
        throw std::out_of_range(fmq_last_error());
    }
    return static_cast<Enum>(value);
}

} // namespace

std::string GetStateName(State state) {
    return NameOf(fmq_state_name, state);
}

std::string GetTransitionName(Transition transition) {
    return NameOf(fmq_transition_name, transition);
}

State GetState(const std::string &name) {
    return ValueOf<State>(fmq_state_from_name, name);
}

Transition GetTransition(const std::string &name) {
    return ValueOf<Transition>(fmq_transition_from_name, name);
}

std::ostream &operator<<(std::ostream &out, const State &state) {
    return out << GetStateName(state);
}

std::ostream &operator<<(std::ostream &out, const Transition &transition) {
    return out << GetTransitionName(transition);
}

void StateQueue::Push(State state) {
    Push(state, [] {});
}

void StateQueue::Clear() {
    Locked([this] { fStates = {}; });
}

State StateQueue::WaitForNext() {
    return WaitForNextOrCustom([] { return false; }).second;
}

void StateQueue::WaitForState(State state) {
    WaitForStateOrCustom(state, [] { return false; });
}

StateQueue::Taken StateQueue::Take() {
    if (fStates.empty()) {
        return {false, State::Ok};
    }
    const Taken taken(true, fStates.front());
    if (taken.second == State::Error) {
        throw DeviceErrorState("the device has ended in state ERROR");
    }
    fStates.pop();
    return taken;
}

} // namespace fair::mq

// The catchers of each thread form a stack.

#include "Catcher.h"

namespace fair::mq::detail {
namespace {

thread_local Catcher *tInnermost = nullptr;

// The text lives as long as the exception that is being handled.
const char *CurrentCause() noexcept {
    try {
        throw;
    } catch (const std::exception &error) {
        return error.what();
    } catch (...) {
        return "a callback threw something that is no std::exception";
    }
}

} // namespace

Catcher::Catcher() : fOuter(tInnermost) {
    tInnermost = this;
}

Catcher::~Catcher() {
    tInnermost = fOuter;
}

void Catcher::Rethrow() const {
    if (fCaught) {
        std::rethrow_exception(fCaught);
    }
}

bool Catcher::HasCaught() {
    return tInnermost != nullptr && tInnermost->fCaught;
}

int Catcher::Catch() noexcept {
    if (tInnermost != nullptr && !tInnermost->fCaught) {
        tInnermost->fCaught = std::current_exception();
    } else {
        fmq_log(FMQ_SEVERITY_ERROR, CurrentCause());
    }
    fmq_fail(CurrentCause());
    return FMQ_ERROR_CALLBACK;
}

} // namespace fair::mq::detail

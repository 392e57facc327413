// Carries an exception from a callback, around the C ABI, to the C++ call that caused the callback.

#pragma once

#include <fmq.h>

#include <exception>

namespace fair::mq::detail {

// While it exists, it keeps the first exception that a `Guarded` callback throws on this thread.
class Catcher {
  public:
    Catcher();
    Catcher(const Catcher &) = delete;
    Catcher &operator=(const Catcher &) = delete;
    ~Catcher();

    void Rethrow() const;

    // Whether this thread's innermost catcher holds an exception.
    static bool HasCaught();

    // Takes the exception that is being handled. One that no caller can get is logged.
    static int Catch() noexcept;

  private:
    Catcher *fOuter;
    std::exception_ptr fCaught;
};

// Runs `work`, which returns a callback's result code, so that no exception leaves it.
template <typename Work> int Guarded(Work &&work) noexcept {
    try {
        return work();
    } catch (...) {
        return Catcher::Catch();
    }
}

// An `fmq_release_fn` for what `new T` made.
template <typename T> void Delete(void *object) noexcept {
    delete static_cast<T *>(object);
}

} // namespace fair::mq::detail

// From the conventions of the C ABI to those of C++: results become exceptions, and texts become strings.

#pragma once

#include <fairlogger/Logger.h>
#include <fmq.h>

#include <memory>
#include <string>

namespace fair::mq::detail {

template <typename Exception = std::runtime_error> void Check(fmq_result result) {
    if (result != FMQ_OK) {
        throw Exception(fmq_last_error());
    }
}

// For the functions that report failure by their result, and leave the cause in the log.
inline bool Succeeded(fmq_result result) {
    if (result != FMQ_OK) {
        LOG(error) << fmq_last_error();
    }
    return result == FMQ_OK;
}

// Frees a text that the library handed over.
inline std::string TakeText(char *text) {
    return std::unique_ptr<char, void (*)(char *)>(text, fmq_string_free).get();
}

// A config for the arguments of one call.
class Arguments {
  public:
    explicit Arguments(const fmq_config *original = nullptr) {
        Check<std::runtime_error>(original ? fmq_config_copy(original, "", &fHandle) : fmq_config_new(&fHandle));
    }
    Arguments(const Arguments &) = delete;
    Arguments &operator=(const Arguments &) = delete;
    ~Arguments() { fmq_config_free(fHandle); }

    operator fmq_config *() const { return fHandle; }

  private:
    fmq_config *fHandle = nullptr;
};

// Runs a user's callback on a thread of the library, where no caller could get its exception.
template <typename Work> void LoggingFailure(const char *callback, Work &&work) noexcept {
    try {
        work();
    } catch (const std::exception &failure) {
        LOG(error) << "the " << callback << " threw: " << failure.what();
    } catch (...) {
        LOG(error) << "the " << callback << " threw something that is no std::exception";
    }
}

} // namespace fair::mq::detail

// A general exception, and the error codes that controllers of devices use.

#pragma once

#include <fairmq/tools/Strings.h>

#include <cassert>
#include <stdexcept>
#include <system_error>

#define assertm(condition, text) assert((condition) && (text))

namespace fair::mq {

// Its text is its arguments, streamed one after another.
struct RuntimeError : std::runtime_error {
    template <typename... Pieces>
    explicit RuntimeError(Pieces &&...pieces) : runtime_error(tools::ToString(pieces...)) {}
};

enum class ErrorCode {
    OperationInProgress = 10,
    OperationTimeout,
    OperationCanceled,
    DeviceChangeStateFailed,
    DeviceGetPropertiesFailed,
    DeviceSetPropertiesFailed
};

struct ErrorCategory : std::error_category {
    const char *name() const noexcept override;
    std::string message(int code) const override;
};

std::error_code MakeErrorCode(ErrorCode code);
inline std::error_code make_error_code(ErrorCode code) {
    return MakeErrorCode(code);
}

} // namespace fair::mq

template <> struct std::is_error_code_enum<fair::mq::ErrorCode> : std::true_type {};

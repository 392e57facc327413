// The texts of the error codes.

#include <fairmq/Error.h>

namespace fair::mq {

const char *ErrorCategory::name() const noexcept {
    return "fairmq";
}

std::string ErrorCategory::message(int code) const {
    static constexpr std::array texts{
        "another operation is still running",     "the operation ran out of time",
        "the operation was called off",           "a device did not change its state",
        "a device did not report its properties", "a device did not accept its properties"};
    const auto index = static_cast<size_t>(code) - static_cast<size_t>(ErrorCode::OperationInProgress);
    return index < texts.size() ? texts[index] : "unknown error " + std::to_string(code);
}

std::error_code MakeErrorCode(ErrorCode code) {
    static const ErrorCategory category;
    return std::error_code(static_cast<int>(code), category);
}

} // namespace fair::mq

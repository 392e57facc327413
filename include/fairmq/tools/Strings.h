// Small helpers for texts.

#pragma once

#include <array>
#include <initializer_list>
#include <sstream>
#include <string>
#include <vector>

namespace fair::mq::tools {

// Streams its arguments one after another.
template <typename... Pieces> std::string ToString(Pieces &&...pieces) {
    std::ostringstream text;
    ((text << pieces), ...);
    return text.str();
}

std::vector<std::string> ToStrVector(int argc, char *const *argv, bool dropProgramName = true);
bool StrStartsWith(const std::string &text, const std::string &prefix);
bool StrEndsWith(const std::string &text, const std::string &suffix);

} // namespace fair::mq::tools

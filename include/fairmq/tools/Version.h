// The version of a device or a plugin.

#pragma once

#include <ostream>
#include <tuple>

namespace fair::mq::tools {

struct Version {
    int fkMajor, fkMinor, fkPatch;

    constexpr std::tuple<int, int, int> Numbers() const { return {fkMajor, fkMinor, fkPatch}; }

    friend bool operator==(const Version &a, const Version &b) { return a.Numbers() == b.Numbers(); }
    friend bool operator!=(const Version &a, const Version &b) { return a.Numbers() != b.Numbers(); }
    friend bool operator<(const Version &a, const Version &b) { return a.Numbers() < b.Numbers(); }
    friend bool operator<=(const Version &a, const Version &b) { return a.Numbers() <= b.Numbers(); }
    friend bool operator>(const Version &a, const Version &b) { return a.Numbers() > b.Numbers(); }
    friend bool operator>=(const Version &a, const Version &b) { return a.Numbers() >= b.Numbers(); }

    friend std::ostream &operator<<(std::ostream &stream, const Version &version) {
        return stream << version.fkMajor << '.' << version.fkMinor << '.' << version.fkPatch;
    }
};

} // namespace fair::mq::tools

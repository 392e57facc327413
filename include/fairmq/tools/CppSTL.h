// What FairMQ 1.4 offered for compilers before C++14.

#pragma once

#include <array>
#include <functional>
#include <memory>
#include <type_traits>

namespace fair::mq::tools {

using std::make_unique;

template <typename Enum> using HashEnum = std::hash<Enum>;

} // namespace fair::mq::tools

// Lets a property be written to a stream.

#pragma once

#include <fairmq/Properties.h>

#include <ostream>

namespace boost {

inline std::ostream &operator<<(std::ostream &out, const any &property) {
    return out << fair::mq::PropertyHelper::GetPropertyInfo(property).first;
}

} // namespace boost

// Values of any type under a key, and how each type is printed.

#pragma once

#include <fairmq/EventManager.h>

#include <boost/any.hpp>
#include <boost/core/demangle.hpp>

#include <functional>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <typeindex>
#include <typeinfo>
#include <unordered_map>
#include <utility>

namespace fair::mq {

using Property = boost::any;
using Properties = std::map<std::string, Property>;

struct PropertyChange : Event<std::string> {};

// It knows numbers, texts, paths and vectors of these from the start. Any thread may use it.
class PropertyHelper {
  public:
    // Has properties of type `T` printed with its `operator<<`. `label` names the type in listings.
    template <typename T> static void AddType(std::string label = "") {
        Register(typeid(T), std::move(label), [](std::ostream &out, const Property &property) {
            T value = boost::any_cast<T>(property);
            out << value;
        });
    }

    // Throws `std::out_of_range` for a type that was not added.
    static std::string ConvertPropertyToString(const Property &property);

    // The value's text and the type's label. Both are "[unidentified_type]" for a type that was not added.
    static std::pair<std::string, std::string> GetPropertyInfo(const Property &property);

  private:
    static void Register(const std::type_info &type, std::string label,
                         void (*print)(std::ostream &, const Property &));
};

} // namespace fair::mq

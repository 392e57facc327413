// The table of the types that can be printed.

#include <fairmq/Properties.h>

#include <boost/filesystem/path.hpp>

#include <filesystem>
#include <mutex>
#include <optional>
#include <vector>

namespace fair::mq {
namespace {

struct Printer {
    std::string label;
    void (*print)(std::ostream &, const Property &);
};

template <typename T> void Print(std::ostream &out, const T &value) {
    if constexpr (std::is_same_v<T, signed char> || std::is_same_v<T, unsigned char>) {
        out << +value;
    } else {
        out << std::boolalpha << value;
    }
}

template <typename T> void Print(std::ostream &out, const std::vector<T> &items) {
    for (size_t index = 0; index < items.size(); ++index) {
        Print<T>(out << (index > 0 ? ", " : ""), items[index]);
    }
}

class Printers {
  public:
    // It is never destroyed, since the destructors of static objects may still set properties.
    static Printers &Instance() {
        static Printers *const instance = new Printers;
        return *instance;
    }

    void Set(const std::type_info &type, Printer printer) {
        const std::lock_guard lock(fMutex);
        fByType.insert_or_assign(type, std::move(printer));
    }

    std::optional<Printer> Find(const std::type_info &type) {
        const std::lock_guard lock(fMutex);
        const auto found = fByType.find(type);
        return found == fByType.end() ? std::nullopt : std::optional(found->second);
    }

  private:
    Printers() {
        Add<const char *>("string");
        AddWithVector<std::string>("string");
        AddWithVector<bool>("bool");
        AddWithVector<char>("char");
        AddWithVector<signed char>("signed char");
        AddWithVector<unsigned char>("unsigned char");
        AddWithVector<short>("short");
        AddWithVector<unsigned short>("unsigned short");
        AddWithVector<int>("int");
        AddWithVector<unsigned>("unsigned");
        AddWithVector<long>("long");
        AddWithVector<unsigned long>("unsigned long");
        AddWithVector<long long>("long long");
        AddWithVector<unsigned long long>("unsigned long long");
        AddWithVector<float>("float");
        AddWithVector<double>("double");
        AddWithVector<long double>("long double");
        AddWithVector<std::filesystem::path>("std::filesystem::path");
        AddWithVector<boost::filesystem::path>("boost::filesystem::path");
    }

    template <typename T> void Add(const std::string &label) {
        Set(typeid(T), {label, [](std::ostream &out, const Property &it) { Print(out, *boost::any_cast<T>(&it)); }});
    }

    template <typename T> void AddWithVector(const std::string &label) {
        Add<T>(label);
        Add<std::vector<T>>("vector<" + label + ">");
    }

    std::mutex fMutex;
    std::unordered_map<std::type_index, Printer> fByType;
};

std::string Text(const Printer &printer, const Property &property) {
    std::ostringstream out;
    printer.print(out, property);
    return out.str();
}

} // namespace

void PropertyHelper::Register(const std::type_info &type, std::string label,
                              void (*print)(std::ostream &, const Property &)) {
    Printers::Instance().Set(type, {label.empty() ? boost::core::demangle(type.name()) : std::move(label), print});
}

std::string PropertyHelper::ConvertPropertyToString(const Property &property) {
    if (const auto printer = Printers::Instance().Find(property.type())) {
        return Text(*printer, property);
    }
    throw std::out_of_range("cannot print a " + boost::core::demangle(property.type().name()) +
                            "; add the type with PropertyHelper::AddType");
}

std::pair<std::string, std::string> PropertyHelper::GetPropertyInfo(const Property &property) {
    if (const auto printer = Printers::Instance().Find(property.type())) {
        return {Text(*printer, property), printer->label};
    }
    return {"[unidentified_type]", "[unidentified_type]"};
}

} // namespace fair::mq

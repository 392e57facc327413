// The half of ProgOptions that parses a command line and prints options. Boost parses, since the options are its.

#include "CommandLine.h"

#include "Calls.h"
#include "LibraryOptions.h"
#include "ProgOptionsState.h"
#include "PropertyStore.h"

#include <algorithm>
#include <iomanip>
#include <iostream>

namespace fair::mq {

using namespace detail;
namespace po = boost::program_options;

namespace {

// Boost has no way to ask whether an option takes several occurrences, other than to try.
bool TakesOneValue(const po::value_semantic &semantic, const po::option &first, const po::option &second) {
    try {
        boost::any value;
        semantic.parse(value, first.value, false);
        semantic.parse(value, second.value, false);
    } catch (const po::multiple_occurrences &) {
        return true;
    } catch (const po::error &) {
        // Storing the options reports it, with the option's name.
    }
    return false;
}

// Leaves the last occurrence of each option that takes one value, where Boost would refuse the command line.
void DropRepeats(po::parsed_options &parsed, std::vector<std::string> &warnings) {
    std::unordered_map<std::string, po::option *> latest;
    for (po::option &option : parsed.options) {
        if (option.unregistered || option.string_key.empty()) {
            continue;
        }
        po::option *earlier = std::exchange(latest[option.string_key], &option);
        if (earlier &&
            TakesOneValue(*parsed.description->find(option.string_key, false).semantic(), *earlier, option)) {
            if (earlier->value != option.value) {
                warnings.push_back("--" + option.string_key + " is given twice; using " +
                                   PropertyHelper::ConvertPropertyToString(option.value) + " and not " +
                                   PropertyHelper::ConvertPropertyToString(earlier->value));
            }
            // Storing skips it.
            earlier->unregistered = true;
        }
    }
}

// The words after an unknown flag are taken for its values.
void FindIgnored(const po::parsed_options &parsed, std::vector<std::string> &flags,
                 std::vector<std::string> &warnings) {
    bool followsUnknown = false;
    for (const po::option &option : parsed.options) {
        if (!option.string_key.empty()) {
            followsUnknown = option.unregistered;
            if (option.unregistered && !option.original_tokens.empty()) {
                flags.push_back(option.original_tokens.front().substr(0, option.original_tokens.front().find('=')));
            }
        } else if (!followsUnknown && !option.value.empty()) {
            warnings.push_back("ignoring \"" + option.value.front() + "\", which belongs to no option");
        }
    }
}

} // namespace

po::parsed_options detail::SplitCommandLine(const std::vector<std::string> &words,
                                            const po::options_description &options, bool allowUnregistered) {
    po::command_line_parser parser(words);
    parser.options(options).style(po::command_line_style::unix_style & ~po::command_line_style::allow_guessing);
    return (allowUnregistered ? parser.allow_unregistered() : parser).run();
}

void ProgOptions::AddToCmdLineOptions(po::options_description options, bool /*visible*/) {
    const std::lock_guard lock(fCommandLine->mutex);
    fCommandLine->options.add(MakingWayFor(fCommandLine->options, options));
}

po::options_description &ProgOptions::GetCmdLineOptions() {
    return fCommandLine->options;
}

void ProgOptions::ParseAll(int argc, const char *const *argv, bool allowUnregistered) {
    ParseAll(std::vector<std::string>(argv, argv + argc), allowUnregistered);
}

void ProgOptions::ParseAll(const std::vector<std::string> &words, bool allowUnregistered) {
    auto &[mutex, options, values, unknownFlags, warnings] = *fCommandLine;
    const std::lock_guard lock(mutex);
    po::parsed_options parsed =
        SplitCommandLine({words.begin() + !words.empty(), words.end()}, options, allowUnregistered);
    values.clear();
    unknownFlags.clear();
    warnings.clear();
    FindIgnored(parsed, unknownFlags, warnings);
    DropRepeats(parsed, warnings);
    po::store(parsed, values);

    const OwnedConfig fresh = NewConfig();
    for (const auto &[key, value] : values) {
        Store(fresh.get(), key, value.value());
        if (value.defaulted()) {
            Check(fmq_config_mark_default(fresh.get(), key.c_str()));
        }
    }
    for (const std::string &key : GetPropertyKeys()) {
        DeleteProperty(key);
    }
    const Quiet quiet;
    Check(fmq_config_merge(fHandle, fresh.get()));
}

void ProgOptions::Notify() {
    std::unique_lock lock(fCommandLine->mutex);
    po::variables_map values = fCommandLine->parsed;
    lock.unlock();
    for (auto &[key, value] : values) {
        value.value() = Find(key).value_or(value.value());
    }
    po::notify(values);
}

void ProgOptions::WarnOfIgnoredWords() const {
    const std::lock_guard lock(fCommandLine->mutex);
    std::vector<std::string> known;
    for (const auto &option : fCommandLine->options.options()) {
        known.push_back(option->long_name());
    }
    for (const std::string &flag : fCommandLine->unknownFlags) {
        fmq_options_warn_unknown(flag.c_str(), CStrings(known).data(), known.size());
    }
    for (const std::string &warning : fCommandLine->warnings) {
        LOG(warn) << warning;
    }
}

void ProgOptions::PrintHelp() const {
    const std::lock_guard lock(fCommandLine->mutex);
    std::cout << fCommandLine->options << std::endl;
}

void ProgOptions::PrintOptions() const {
    if (!Logger::Logging(Severity::debug)) {
        return;
    }
    const OwnedConfig now = Snapshot(fHandle, "");
    const Properties properties = LoadAll(now.get());
    size_t width = 0;
    for (const auto &property : properties) {
        width = std::max(width, property.first.size());
    }
    std::ostringstream table;
    for (const auto &[key, value] : properties) {
        const auto [text, type] = PropertyHelper::GetPropertyInfo(value);
        table << '\n'
              << std::left << std::setw(static_cast<int>(width)) << key << " = " << text << " <" << type << "> ";
        table << (fmq_config_is_given(now.get(), key.c_str()) ? "[provided]" : "[default]");
    }
    LOG(debug) << "Configuration: " << table.str();
}

void ProgOptions::PrintOptionsRaw() const {
    const std::lock_guard lock(fCommandLine->mutex);
    for (const auto &option : fCommandLine->options.options()) {
        const std::optional<Property> value = Find(option->long_name());
        const auto [text, type] =
            value ? PropertyHelper::GetPropertyInfo(*value) : std::pair<std::string, std::string>("", "<unknown>");
        std::string help = option->description();
        std::replace(help.begin(), help.end(), '\n', ' ');
        std::cout << option->long_name() << ':' << text << ':' << type << ':' << help << '\n';
    }
    std::cout.flush();
}

} // namespace fair::mq

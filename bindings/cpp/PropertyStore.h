// Translates between C++ properties, whose types are exact, and those of an fmq_config.

#pragma once

#include <fairmq/Properties.h>
#include <fmq.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fair::mq::detail {

using OwnedConfig = std::unique_ptr<fmq_config, void (*)(fmq_config *)>;

OwnedConfig NewConfig();

// The properties whose keys start with `prefix`, as they are at one instant.
OwnedConfig Snapshot(const fmq_config *config, const std::string &prefix);

// The pointers are into `texts`.
std::vector<const char *> CStrings(const std::vector<std::string> &texts);

std::vector<std::string> Keys(const fmq_config *config);

void Store(fmq_config *config, const std::string &key, Property value);

// Nothing else may change `config` during these two, so give them a snapshot.
std::optional<Property> Load(const fmq_config *config, const std::string &key);
Properties LoadAll(const fmq_config *config);

} // namespace fair::mq::detail

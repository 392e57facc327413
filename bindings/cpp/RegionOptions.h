// A RegionConfig in the terms of the C ABI.

#pragma once

#include <fairmq/UnmanagedRegion.h>

namespace fair::mq::detail {

// Writes the keys that fmq_region_new takes.
void Describe(const RegionConfig &config, fmq_config *options);

} // namespace fair::mq::detail

// Declares ProgOptions, under both of its names.

#pragma once

namespace fair::mq {
class ProgOptions;
} // namespace fair::mq

using FairMQProgOptions = fair::mq::ProgOptions;

// A cap on how many objects of a kind live at once.

#pragma once

#include <fairmq/tools/Strings.h>

#include <atomic>
#include <stdexcept>

namespace fair::mq::tools {

// Making one more than `Max` throws std::runtime_error, whose text has a streamed `Tag`.
template <typename Tag, int Max> class InstanceLimiter {
  public:
    InstanceLimiter() {
        if (++fLiving > Max) {
            --fLiving;
            throw std::runtime_error(ToString("only ", Max, " of ", Tag(), " may exist at a time"));
        }
    }
    InstanceLimiter(const InstanceLimiter &) = delete;
    InstanceLimiter &operator=(const InstanceLimiter &) = delete;
    ~InstanceLimiter() { --fLiving; }

    int GetCount() const { return fLiving; }

  private:
    static inline std::atomic<int> fLiving{0};
};

} // namespace fair::mq::tools

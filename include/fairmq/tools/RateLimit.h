// Holding a loop to a rate.

#pragma once

#include <cassert>
#include <chrono>
#include <iomanip>
#include <memory>
#include <string>
#include <thread>

struct fmq_limiter;

namespace fair::mq::tools {

class RateLimiter {
  public:
    // Turns per second. A rate that is not above 0 sets no limit.
    explicit RateLimiter(float rate);
    // A copy has the same rate, and starts afresh.
    RateLimiter(const RateLimiter &other) : RateLimiter(other.fRate) {}
    RateLimiter &operator=(RateLimiter other) noexcept;
    ~RateLimiter();

    // Call it once in each turn.
    void maybe_sleep();

  private:
    float fRate;
    fmq_limiter *fHandle = nullptr;
};

} // namespace fair::mq::tools

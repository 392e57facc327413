// Counting semaphores for the threads of one process.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace fair::mq::tools {

class Semaphore {
  public:
    Semaphore() = default;
    explicit Semaphore(size_t permits) : fPermits(permits) {}

    void Signal();
    void Wait();
    size_t GetCount() const;

  private:
    mutable std::mutex fLock;
    std::condition_variable fSignalled;
    size_t fPermits = 0;
};

// Its copies are all the same semaphore.
class SharedSemaphore {
  public:
    SharedSemaphore() : SharedSemaphore(0) {}
    explicit SharedSemaphore(size_t permits) : fShared(std::make_shared<Semaphore>(permits)) {}

    void Signal() { fShared->Signal(); }
    void Wait() { fShared->Wait(); }
    size_t GetCount() const { return fShared->GetCount(); }

  private:
    std::shared_ptr<Semaphore> fShared;
};

} // namespace fair::mq::tools

// The shmid: the name that a session has in /dev/shm, as eight or more hexadecimal digits.

#pragma once

#include <fairmq/tools/Strings.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <variant>

#include <sys/mman.h>
#include <sys/types.h>

namespace fair::mq::shmem {

struct SharedMemoryError : std::runtime_error {
    using runtime_error::runtime_error;
};

// The choice has no effect: libfmq has one allocator.
enum class AllocationAlgorithm : int { rbtree_best_fit, simple_seq_fit };

// These give what FairMQ gives. `user` is a user id, written as a number; by default it is this process's.
uint64_t makeShmIdUint64(const std::string &session);
std::string makeShmIdStr(const std::string &session);
std::string makeShmIdStr(const std::string &session, const std::string &user);
std::string makeShmIdStr(uint64_t shmid);

} // namespace fair::mq::shmem

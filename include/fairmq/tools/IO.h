// Reading single keys from a terminal.

#pragma once

#include <termios.h>
#include <unistd.h>

namespace fair::mq::tools {

// While it lives, standard input neither waits for Enter nor echoes. It does nothing if that is no terminal.
class NonCanonicalInput {
  public:
    NonCanonicalInput();
    NonCanonicalInput(const NonCanonicalInput &) = delete;
    NonCanonicalInput &operator=(const NonCanonicalInput &) = delete;
    ~NonCanonicalInput();

  private:
    termios fBefore{};
    bool fIsTerminal;
};

} // namespace fair::mq::tools

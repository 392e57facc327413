// How a message follows its handle, with no call into the library.

#pragma once

#include <fairmq/Message.h>
#include <fmq.h>

namespace fair::mq {

inline const fmq_contents &Message::Contents() const noexcept {
    return *reinterpret_cast<const Slot *>(this)->contents;
}

inline void Message::NoteFilled() noexcept {
    const fmq_contents &contents = Contents();
    fSize = contents.size;
    fData = contents.size ? contents.data : nullptr;
    fIsSent = fIsBlank = false;
}

} // namespace fair::mq

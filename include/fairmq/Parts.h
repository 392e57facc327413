// The parts of a multipart message.

#pragma once

#include <fairmq/Message.h>

#include <algorithm>
#include <iterator>
#include <type_traits>
#include <utility>
#include <vector>

namespace fair::mq {

class Parts {
  public:
    using container = std::vector<MessagePtr>;
    using value_type = MessagePtr;
    using size_type = size_t;
    using reference = MessagePtr &;
    using const_reference = const MessagePtr &;
    using iterator = container::iterator;
    using const_iterator = container::const_iterator;

    Parts() = default;
    Parts(Parts &&) = default;
    Parts &operator=(Parts &&) = default;

    // Takes anything that AddPart() takes.
    template <typename... Items, typename = std::enable_if_t<((std::is_constructible_v<MessagePtr, Items> ||
                                                               std::is_same_v<Items, Parts>)&&...)>>
    Parts(Items &&...items) {
        fParts.reserve(sizeof...(items));
        (AddPart(std::forward<Items>(items)), ...);
    }

    void AddPart(MessagePtr part) { fParts.emplace_back(std::move(part)); }
    void AddPart(Message *owned) { AddPart(MessagePtr(owned)); }
    void AddPart(Parts more) {
        fParts.insert(end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
    }
    template <typename Second, typename... Rest> void AddPart(MessagePtr part, Second &&second, Rest &&...rest) {
        fParts.emplace_back(std::move(part));
        AddPart(std::forward<Second>(second));
        (AddPart(std::forward<Rest>(rest)), ...);
    }

    // These give the message, while At() and the iterators give the pointer that owns it.
    Message &operator[](size_t position) { return *fParts[position]; }
    const Message &operator[](size_t position) const { return *fParts[position]; }
    Message &AtRef(size_t position) { return *At(position); }

    MessagePtr &At(size_t position) { return fParts.at(position); }
    const MessagePtr &At(size_t position) const { return fParts.at(position); }

    size_t Size() const noexcept { return fParts.size(); }
    bool Empty() const noexcept { return Size() == 0; }
    void Clear() noexcept { fParts.clear(); }

    iterator begin() noexcept { return std::begin(fParts); }
    iterator end() noexcept { return std::end(fParts); }
    const_iterator begin() const noexcept { return cbegin(); }
    const_iterator end() const noexcept { return cend(); }
    const_iterator cbegin() const noexcept { return std::cbegin(fParts); }
    const_iterator cend() const noexcept { return std::cend(fParts); }

    container fParts;
};

} // namespace fair::mq

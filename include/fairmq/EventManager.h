// Named callbacks, told apart by an event type and their signature.

#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <typeindex>
#include <unordered_map>
#include <utility>
#include <vector>

#include <boost/any.hpp>
#include <boost/functional/hash.hpp>
#include <boost/signals2.hpp>

namespace fair::mq {

// The base of an event type. `K` is the first argument of its callbacks.
template <typename K> struct Event { using KeyType = K; };

struct PropertyChangeAsString : Event<std::string> {};

// Any thread may use it. Callbacks run with no lock held, in the order of their arrival.
class EventManager {
  public:
    template <typename E, typename... Args> using Callback = std::function<void(typename E::KeyType, Args...)>;
    template <typename E, typename... Args> using Signal = boost::signals2::signal<void(typename E::KeyType, Args...)>;

    // Replaces the subscriber's earlier callback for this event and signature.
    template <typename E, typename... Args>
    void Subscribe(const std::string &subscriber, std::function<void(typename E::KeyType, Args...)> callback) {
        Replace(Topic<E, Args...>(), subscriber, std::make_shared<Callback<E, Args...>>(std::move(callback)));
    }

    template <typename E, typename... Args> void Unsubscribe(const std::string &subscriber) {
        Replace(Topic<E, Args...>(), subscriber, nullptr);
    }

    template <typename E, typename... Args> void Emit(typename E::KeyType key, Args... args) const {
        for (const std::weak_ptr<void> &subscribed : Callbacks(Topic<E, Args...>())) {
            if (const auto callback = subscribed.lock()) {
                (*static_cast<Callback<E, Args...> *>(callback.get()))(key, args...);
            }
        }
    }

  private:
    struct Subscription {
        std::type_index topic;
        std::string subscriber;
        std::shared_ptr<void> callback;
    };

    template <typename E, typename... Args> static std::type_index Topic() { return typeid(void (*)(E *, Args...)); }

    void Replace(std::type_index topic, const std::string &subscriber, std::shared_ptr<void> callback);
    std::vector<std::weak_ptr<void>> Callbacks(std::type_index topic) const;

    mutable std::mutex fMutex;
    std::vector<Subscription> fSubscriptions;
};

} // namespace fair::mq

// The list of subscriptions, which does not depend on their types.

#include <fairmq/EventManager.h>

#include <algorithm>

namespace fair::mq {

void EventManager::Replace(std::type_index topic, const std::string &subscriber, std::shared_ptr<void> callback) {
    // Its destructor is the user's, so it runs after the lock is released.
    std::shared_ptr<void> replaced;
    const std::lock_guard lock(fMutex);
    const auto earlier = std::find_if(fSubscriptions.begin(), fSubscriptions.end(), [&](const Subscription &it) {
        return it.topic == topic && it.subscriber == subscriber;
    });
    if (earlier != fSubscriptions.end()) {
        replaced = std::move(earlier->callback);
        fSubscriptions.erase(earlier);
    }
    if (callback) {
        fSubscriptions.push_back({topic, subscriber, std::move(callback)});
    }
}

std::vector<std::weak_ptr<void>> EventManager::Callbacks(std::type_index topic) const {
    std::vector<std::weak_ptr<void>> callbacks;
    const std::lock_guard lock(fMutex);
    for (const Subscription &subscription : fSubscriptions) {
        if (subscription.topic == topic) {
            callbacks.push_back(subscription.callback);
        }
    }
    return callbacks;
}

} // namespace fair::mq

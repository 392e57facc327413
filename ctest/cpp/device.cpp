// A Device that the host drives from its own threads, and the state machine without a device.

#include "fixtures.h"

#include <fairmq/Device.h>

#include <future>

using namespace fair::mq;
using namespace std::chrono_literals;

namespace {

// Tells each stage, and then runs what a case has given for it.
struct Probe : Device {
    std::string story;
    std::map<std::string, std::function<void()>> at;
    std::future<void> ended;

    Probe() {
        fConfig->SetProperties({{"id", std::string("probe")}, {"session", test_session()}, {"shmid", test_shmid()}});
        SetTransport(*test_kind() ? test_kind() : "zeromq");
    }

    // A bound channel "in" with `count` sub-channels, and a channel "out" that leads to it.
    void AddLoop(int count = 1) {
        for (int index = 0; index < count; ++index) {
            AddChannel("in", Channel("pull", "bind", test_address(test_format("loop%d", index))));
            AddChannel("out", Channel("push", "connect", test_address(test_format("loop%d", index))));
        }
    }

    void Start() { ended = std::async(std::launch::async, &Device::RunStateMachine, this); }

    void End() {
        TransitionTo(State::Exiting);
        ended.get();
    }

    void RunToTheEnd() {
        Start();
        TransitionTo(State::Running);
        WaitForState(State::Running);
        WaitForState(State::Ready);
        End();
    }

    void Tell(const std::string &stage) {
        story += stage + " ";
        if (at.count(stage) > 0) {
            at[stage]();
        }
    }

    void Init() override { Tell("init"); }
    void Bind() override { Tell("bind"); }
    void Connect() override { Tell("connect"); }
    void InitTask() override { Tell("task"); }
    void PreRun() override { Tell("pre"); }
    bool ConditionalRun() override { return Tell("step"), false; }
    void Run() override { Tell("run"); }
    void PostRun() override { Tell("post"); }
    void ResetTask() override { Tell("untask"); }
    void Reset() override { Tell("reset"); }

    void SendText(const std::string &text, int index = 0) {
        MessagePtr message = NewSimpleMessageFor("out", index, text);
        CHECK_EQ(Send(message, "out", index), text.size());
    }

    bool OnParts(Parts &parts, int index) {
        kept = std::move(parts);
        return Tell("parts" + std::to_string(index)), false;
    }
    Parts kept;
};

struct BeamLoss {
    int sector;
};

thread_local size_t allocations = 0;

} // namespace

void *operator new(size_t size) {
    ++allocations;
    void *memory = malloc(std::max<size_t>(size, 1));
    return memory ? memory : throw std::bad_alloc();
}

void operator delete(void *memory) noexcept {
    free(memory);
}

void operator delete(void *memory, size_t) noexcept {
    free(memory);
}

// AddressSanitizer has a form of its own for this, whose memory the two above could not free.
void *operator new(size_t size, const std::nothrow_t &) noexcept {
    return malloc(size);
}

CASE(stages_come_in_order_and_again_after_a_reset, ONCE) {
    Probe device;
    device.AddLoop();
    device.at["init"] = [&] { CHECK(device.GetId() == "probe" && device.fChannels.empty()); };
    device.at["reset"] = [&] { CHECK(device.GetChannel("in").GetName() == "in[0]"); };
    device.at["run"] = [&] { CHECK(!device.WaitFor(std::chrono::hours::max())); };
    device.SubscribeToStateChange("stop", [&](State state) {
        if (state == State::Idle) {
            CHECK(device.fChannels.empty() && device.Transport() == nullptr);
        }
    });
    device.Start();
    device.TransitionTo(State::Bound);
    device.TransitionTo(State::Idle);
    CHECK_STRING(device.story, "init bind reset ");
    std::promise<void> stepped;
    device.at["step"] = [&] { stepped.set_value(); };
    device.TransitionTo(State::Running);
    stepped.get_future().wait();
    CHECK_THROWS(device.ChangeStateOrThrow(Transition::Bind), std::system_error, "in state RUNNING");
    device.End();
    CHECK_STRING(device.story, "init bind reset init bind connect task pre step run post untask reset ");
    CHECK_THROWS(device.WaitForState(State::Error), DeviceErrorState, "EXITING");
}

CASE(an_exception_of_any_stage_reaches_the_caller_unchanged, ONCE) {
    for (const char *stage : {"init", "bind", "connect", "task", "pre", "step", "run", "post", "untask", "reset"}) {
        Probe device;
        device.AddLoop();
        device.at[stage] = [] { throw BeamLoss{34}; };
        device.fConfig->SetProperties({{"control", "static"}, {"catch-signals", 0}});
        fmq_controller *controller = nullptr;
        CHECK_OK(fmq_controller_start(device.DeviceHandle(), &controller));
        try {
            device.RunStateMachine();
            FAIL("nothing came from %s", stage);
        } catch (const BeamLoss &loss) {
            CHECK_EQ(loss.sector, 34);
        }
        CHECK(device.GetCurrentState() == State::Error);
        CHECK(tools::StrEndsWith(device.story, stage + std::string(" ")));
        CHECK_THROWS(device.WaitForState(State::Exiting), DeviceErrorState, "ERROR");
        fmq_controller_free(controller);
    }
}

CASE(subscribers_and_bad_settings_fail_the_device_too, ONCE) {
    const auto fail = [](const std::function<void(Probe &)> &prepare) {
        Probe device;
        prepare(device);
        device.Start();
        CHECK_THROWS(device.TransitionTo(State::Running), DeviceErrorState, "ERROR");
        device.ended.get();
    };
    const auto onState = [](Probe &it) { it.SubscribeToStateChange("x", [](State) { throw std::range_error("a"); }); };
    const auto onAddress = [](Probe &it) {
        it.AddChannel("in", Channel("pull", "bind", "tcp://127.0.0.1:*"));
        it.fConfig->Subscribe<std::string>("x", [](std::string key, std::string) { throw std::range_error(key); });
    };
    const auto request = [](Probe &it) { it.at["task"] = [&it] { it.ChangeStateOrThrow("ERROR FOUND"); }; };
    const auto noInput = [](Probe &it) { it.OnData("raw", &Probe::OnParts); };
    const auto noChannel = [](Probe &it) { it.at["task"] = [&it] { it.GetChannel("raw"); }; };
    const auto noTransport = [](Probe &it) { it.at["init"] = [&it] { it.NewMessage(); }; };
    CHECK_THROWS(fail(onState), std::range_error, "a");
    CHECK_THROWS(fail(onAddress), std::range_error, "chans.in.0.address");
    CHECK_THROWS(fail(request), StateMachine::ErrorStateException, "ERROR");
    CHECK_THROWS(fail(noInput), std::runtime_error, "no channel \"raw\"");
    CHECK_THROWS(fail(noChannel), std::out_of_range, "no channel \"raw\"");
    CHECK_THROWS(fail(noTransport), TransportError, "InitTask");
}

CASE(on_data_hands_over_messages_that_may_be_kept, EACH_TRANSPORT) {
    Probe device;
    device.AddLoop(2);
    std::vector<MessagePtr> kept(2);
    device.OnData("in", [&](MessagePtr &message, int index) {
        CHECK(message->GetTransport() == device.Transport());
        kept.at(index) = std::move(message);
        return !kept[0] || !kept[1];
    });
    device.OnData("in", [](MessagePtr &, int) -> bool { FAIL("the second callback ran"); });
    device.at["task"] = [&] { device.SendText("left", 0), device.SendText("right", 1); };
    device.at["post"] = [&] { CHECK(TextOf(*kept[0]) == "left" && TextOf(*kept[1]) == "right"); };
    device.RunToTheEnd();
    CHECK_STRING(device.story, "init bind connect task pre post untask reset ");
}

CASE(on_data_hands_over_whole_multipart_messages, EACH_TRANSPORT) {
    Probe device;
    device.AddLoop();
    device.at["pre"] = [&] {
        device.OnData("in", &Probe::OnParts);
        Parts parts(device.NewSimpleMessage("head"), device.NewMessage(), device.NewSimpleMessage("tail"));
        CHECK_EQ(device.Send(parts, std::string("out"), 0, 10000), 8);
    };
    device.RunToTheEnd();
    CHECK_CONTAINS(device.story.c_str(), "pre parts0 post");
    CHECK_EQ(device.kept.Size(), 3);
    CHECK(TextOf(device.kept[2]) == "tail");
}

CASE(data_callbacks_and_sends_by_name_do_not_call_new, EACH_TRANSPORT) {
    const auto pass = [](auto first) {
        static constexpr const char *output = "a-name-too-long-for-a-short-string";
        Probe device;
        device.AddChannel("in", Channel("pull", "bind", test_address("loop")));
        device.AddChannel(output, Channel("push", "connect", test_address("loop")));
        std::vector<size_t> counts;
        counts.reserve(100);
        device.OnData("in", std::function([&](decltype(first(device)) &data, int) {
                          counts.push_back(allocations);
                          return counts.size() < 100 && device.Send(data, output) > 0;
                      }));
        device.at["pre"] = [&] {
            auto data = first(device);
            CHECK(device.Send(data, output) > 0);
        };
        device.RunToTheEnd();
        CHECK_EQ(counts.at(99), counts.at(10));
    };
    pass([](Device &device) { return device.NewMessage(64); });
    pass([](Device &device) { return Parts(device.NewMessage(64), device.NewMessage(64)); });
}

CASE(an_exception_of_a_data_callback_reaches_the_caller, EACH_TRANSPORT) {
    Probe device;
    device.AddLoop();
    device.OnData("in", [](MessagePtr &message, int) -> bool { throw std::length_error(TextOf(*message)); });
    device.at["pre"] = [&] { device.SendText("torn frame"); };
    device.Start();
    device.TransitionTo(State::Running);
    CHECK_THROWS(device.ended.get(), std::length_error, "torn frame");
    CHECK(device.GetCurrentState() == State::Error);
}

CASE(assigned_channels_are_opened_and_edits_are_obeyed, EACH_TRANSPORT) {
    const ChannelMap described{{"in", {Channel("pull", "bind", "tcp://127.0.0.1:*")}},
                               {"out", {Channel("push", "connect", "unspecified")}}};
    Probe device;
    device.at["init"] = [&] { device.fChannels = described; };
    device.at["bind"] = [&] {
        device.GetChannel("out").UpdateAddress(device.GetChannel("in").GetAddress());
        device.GetChannel("out").UpdateSndBufSize(7);
    };
    device.at["task"] = [&] {
        CHECK_EQ(device.GetNumSubChannels(boost::cref(device.fChannels.find("in")->first)), 1);
        CHECK_EQ(device.GetChannel("out").GetSocket().GetSndBufSize(), 7);
        device.SendText("hello");
        const PollerPtr poller = device.NewPoller("in");
        poller->Poll(10000);
        CHECK(poller->CheckInput("in", 0));
        MessagePtr message = device.NewMessage();
        CHECK_EQ(device.Receive(message, "in"), 5);
        CHECK_EQ(device.GetNumberOfConnectedPeers("in"), 1);
        CHECK_THROWS(device.GetChannel("in", 1), std::out_of_range, "in[1]");
    };
    device.Start();
    for (int round = 0; round < 2; ++round) {
        device.TransitionTo(State::Ready);
        device.TransitionTo(State::Idle);
        CHECK(device.fConfig->GetChannelInfo().empty());
    }
    device.End();
}

CASE(a_stop_ends_a_wait_for_memory_without_an_error, SHMEM_ONLY) {
    Probe device;
    device.fConfig->SetProperties({{"shm-segment-size", "4MiB"}, {"shm-throw-bad-alloc", false}});
    std::promise<void> running;
    device.at["run"] = [&] {
        running.set_value();
        for (Parts held;;) {
            held.AddPart(device.NewMessage(1 << 20));
        }
    };
    device.Start();
    device.TransitionTo(State::Running);
    running.get_future().wait();
    device.End();
    CHECK_CONTAINS(device.story.c_str(), "run post untask reset");
}

CASE(an_override_replaces_the_rate_lines, ONCE) {
    struct Metered : Probe {
        std::promise<void> metering;
        void LogSocketRates() override {
            metering.set_value();
            while (WaitFor(1h)) {
            }
        }
    } device;
    device.AddLoop();
    device.at["run"] = [&] {
        device.metering.get_future().wait();
        throw std::range_error("while the override waits");
    };
    device.Start();
    device.TransitionTo(State::Running);
    CHECK_THROWS(device.ended.get(), std::range_error, "override");
}

CASE(a_state_machine_works_without_a_device, ONCE) {
    StateMachine machine;
    std::string story;
    const auto tell = [&](const char *who) {
        return [&story, who](auto it) { story += tools::ToString(who, it, " "); };
    };
    machine.PrepareState(tell("prepare:"));
    machine.HandleStates(tell("handle:"));
    machine.SubscribeToStateChange("2-late", tell("late:"));
    machine.SubscribeToStateChange("twice", tell("a:"));
    machine.SubscribeToStateChange("twice", tell("b:"));
    machine.SubscribeToStateChange("gone", tell("gone:"));
    machine.UnsubscribeFromStateChange("gone");
    machine.SubscribeToNewTransition("asked", tell("asked:"));
    machine.Start();
    CHECK(!machine.ChangeState(Transition::Run) && !machine.WaitForPendingStateFor(1));
    CHECK(machine.ChangeState("END") && machine.NewStatePending());
    machine.ProcessWork();
    CHECK_STRING(story, "asked:END a:IDLE b:IDLE late:IDLE prepare:EXITING a:EXITING b:EXITING late:EXITING "
                        "handle:EXITING ");
    CHECK(GetState("DEVICE READY") == State::DeviceReady);
    CHECK_THROWS(GetTransition("PAUSE"), std::out_of_range, "PAUSE");
    CHECK_THROWS(GetStateName(State{99}), std::out_of_range, "99");
}

CASE(a_state_queue_waits_and_keeps_an_error, ONCE) {
    StateQueue queue;
    CHECK(!queue.WaitForNext(1ms).first);
    queue.Push(State::Bound);
    queue.Push(State::Ready);
    queue.Push(State::Running);
    queue.WaitForState(State::Ready);
    CHECK(queue.WaitForNext() == State::Running);

    bool isCancelled = false;
    const auto cancel = std::async(std::launch::async, [&] { queue.Notify([&] { isCancelled = true; }); });
    queue.WaitForStateOrCustom(State::Idle, [&] { return isCancelled; });
    CHECK(isCancelled);

    queue.Push(State::Error);
    CHECK_THROWS(queue.WaitForNext(), DeviceErrorState, "ERROR");
    CHECK_THROWS(queue.WaitForState(State::Idle), DeviceErrorState, "ERROR");
    queue.Clear();
    CHECK(!queue.WaitForNext(0ms).first);
}

CASE(a_listener_thread_is_not_interrupted_on_the_way_up, EACH_TRANSPORT) {
    Probe probe;
    probe.AddLoop();
    std::future<int64_t> heard;
    probe.at["task"] = [&] {
        heard = std::async(std::launch::async, [&] {
            MessagePtr message;
            return probe.Receive(message, "in");
        });
        test_sleep_ms(50);
    };
    probe.at["run"] = [&] {
        probe.SendText("hello");
        CHECK_EQ(heard.get(), 5);
    };
    probe.RunToTheEnd();
}

CASE(post_run_can_poll_for_the_tail_of_the_data, EACH_TRANSPORT) {
    Probe probe;
    probe.AddLoop();
    probe.at["post"] = [&] {
        const auto late = std::async(std::launch::async, [&] { test_sleep_ms(300), probe.SendText("tail"); });
        const PollerPtr poller = probe.NewPoller("in");
        poller->Poll(10000);
        CHECK(poller->CheckInput(0));
    };
    probe.RunToTheEnd();
}

CASE(a_channel_that_the_device_erases_is_closed, EACH_TRANSPORT) {
    Probe probe;
    probe.AddLoop();
    probe.at["run"] = [&] {
        CHECK_EVENTUALLY(probe.GetNumberOfConnectedPeers("out") == 1);
        probe.GetChannels().erase("in");
        CHECK_EVENTUALLY(probe.GetNumberOfConnectedPeers("out") == 0);
    };
    probe.RunToTheEnd();
}

// The helpers of <fairmq/tools/>, the error codes and the version.

#include "fixtures.h"

#include <fairmq/Error.h>
#include <fairmq/Version.h>

using namespace fair::mq;
using namespace fair::mq::tools;

CASE(text_helpers_join_and_compare, ONCE) {
    CHECK_STRING(ToString("a", 1, ' ', 2.5, Transport::SHM), "a1 2.5shmem");
    CHECK(StrStartsWith("data", "da") && !StrStartsWith("da", "data") && !StrStartsWith("adata", "da"));
    CHECK(StrEndsWith("data", "ta") && !StrEndsWith("ta", "data") && StrEndsWith("", ""));
    char program[] = "program", flag[] = "-x", *argv[] = {program, flag};
    CHECK(ToStrVector(2, argv) == std::vector<std::string>{"-x"});
    CHECK_EQ(ToStrVector(2, argv, false).size(), 2);
    CHECK_EQ(Uuid().size(), 36);
    CHECK(Uuid() != Uuid() && UuidHash() != UuidHash());
}

CASE(versions_order_by_each_number, ONCE) {
    const Version older{1, 9, 30}, newer{1, 10, 0};
    CHECK(older < newer && newer > older && older <= older && newer >= older && older != newer && older == older);
    CHECK_STRING(ToString(Version{FAIRMQ_VERSION_MAJOR, FAIRMQ_VERSION_MINOR, FAIRMQ_VERSION_PATCH}), FAIRMQ_VERSION);
}

CASE(error_codes_compare_and_have_texts, ONCE) {
    const std::error_code code = MakeErrorCode(ErrorCode::OperationTimeout);
    CHECK(code == ErrorCode::OperationTimeout && code != ErrorCode::OperationCanceled);
    CHECK_STRING(code.category().name(), "fairmq");
    CHECK_CONTAINS(code.message().c_str(), "time");
    CHECK_THROWS(throw RuntimeError("link ", 7, " is down"), std::runtime_error, "link 7 is down");
}

CASE(scope_helpers_clean_up_and_count, ONCE) {
    int calls = 0;
    {
        CallOnDestruction armed([&] { calls += 1; }), disarmed([&] { calls += 10; });
        disarmed.disable();
    }
    CHECK_EQ(calls, 1);

    using Single = InstanceLimiter<int, 1>;
    {
        const Single first;
        CHECK_THROWS(Single(), std::runtime_error, "only 1");
    }
    CHECK_EQ(Single().GetCount(), 1);
}

CASE(a_semaphore_passes_permits_between_threads, ONCE) {
    SharedSemaphore semaphore(1);
    std::thread signaller([semaphore]() mutable { semaphore.Signal(); });
    semaphore.Wait();
    semaphore.Wait();
    signaller.join();
    CHECK_EQ(semaphore.GetCount(), 0);
}

CASE(the_rate_limiter_slows_a_loop, ONCE) {
    RateLimiter limiter(0);
    limiter = RateLimiter(200);
    const int64_t start = test_now_ms();
    for (int turn = 0; turn < 40; turn++)
        limiter.maybe_sleep();
    CHECK(test_now_ms() - start >= 150);
}

CASE(the_loopback_interface_is_found, ONCE) {
    CHECK_STRING(getHostIPs().at("lo"), "127.0.0.1");
    CHECK_STRING(getInterfaceIP("lo"), "127.0.0.1");
    CHECK_STRING(getIpFromHostname("localhost"), "127.0.0.1");
    LogLines lines;
    CHECK_STRING(getInterfaceIP("no-such-0"), "");
    CHECK(lines.Has("ERROR: this host has no network interface \"no-such-0\""));
}

CASE(execute_collects_output_and_status, ONCE) {
    const auto result = execute("sh -c \"read word; echo got $word; printf late >&2; exit 3\"", "> ", "key\n");
    CHECK_EQ(result.exit_code, 3);
    CHECK_CONTAINS(result.console_out.c_str(), "\n> got key\n> late\n");
    CHECK_THROWS(execute("/no/such/program"), std::system_error, "/no/such/program");
}

CASE(execute_sends_its_signal, ONCE, .kills = true) {
    CHECK_EQ(execute("sleep 20", "", "", SIGTERM).exit_code, SIGTERM);
}

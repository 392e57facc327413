// Sends one message to itself, in the spellings of FairMQ 1.4, and logs it.

#include <FairMQChannel.h>
#include <FairMQLogger.h>
#include <fairmq/MemoryResourceTools.h>
#include <fairmq/Version.h>

static_assert(FAIRMQ_HAS_STD_FILESYSTEM && FAIRMQ_HAS_STD_PMR && FAIRMQ_VERSION_DEC >= 104000);
static_assert(std::is_base_of_v<std::pmr::memory_resource, fair::mq::FairMQMemoryResource> ==
              (FAIRMQ_VERSION_MINOR >= 10));

int main() {
    fair::Logger::SetVerbosity("low");
    fair::Logger::SetConsoleColor(false);
    const auto transport = FairMQTransportFactory::CreateTransportFactory("zeromq");
    FairMQChannel sender("out", "push", transport), receiver("in", "pull", transport);
    if (!receiver.Bind("inproc://link") || !sender.Connect("inproc://link"))
        return 1;

    FairMQParts sent(sender.NewSimpleMessage("hello")), received;
    if (sender.Send(sent) < 0 || receiver.Receive(received) < 0)
        return 1;
    const std::string text(static_cast<char *>(received[0].GetData()), received[0].GetSize());
    LOGP(info, "FairMQ {} carried: {}", FAIRMQ_VERSION, text);
}

// Configurations as people write them: each gives the channel of the clean form, or stops the device before it binds.

#include "device.h"

#define SEGMENT "report: segment=2147483648"
#define CLEAN_CHANNEL " | pull bind ipc://in zeromq rcvBufSize=50 autoBind=true"
#define CLEAN SEGMENT CLEAN_CHANNEL " ."

static void expect_report(pid_t device, const char *report) {
    int status = child_wait(device);
    CHECK_CONTAINS(device_output(), report);
    CHECK_EQ(status, 0);
}

static void expect_clean_report(pid_t device, const char *report) {
    expect_report(device, report);
    CHECK(!strstr(device_output(), "[WARN]") && !strstr(device_output(), "[ERROR]"));
}

static void expect_refusal(pid_t device, const char *place, const char *cause) {
    int status = child_wait(device);
    CHECK_CONTAINS(device_output(), place);
    CHECK_CONTAINS(device_output(), cause);
    CHECK(status == 1 && !strstr(device_output(), "BINDING"));
}

// ---- Files

// The channel is on line 3.
#define FILE_WITH(channel)                                                                                             \
    "{\"fairMQOptions\": {\n\"devices\": [{\"id\": \"other\"}, {\"id\": \"sink1\", \"channels\": [\n{" channel         \
    "}\n]}]}}\n"
#define DATA "\"name\": \"data\", \"type\": \"pull\", \"method\": \"bind\", "
#define SOCKET "\"address\": \"ipc://in\", \"rcvBufSize\": 50"
#define CLEAN_FILE FILE_WITH(DATA "\"sockets\": [{" SOCKET "}]")

struct editor {
    const char *mark, *newline;
    const char *before, *after; // How many zero bytes surround each character, as the length of these.
};

static pid_t start_with_file_of(struct editor editor, const char *text) {
    FILE *file = fopen("topology.json", "w");
    CHECK(file && fputs(editor.mark, file) >= 0);
    for (; *text; text++) {
        for (const char *it = *text == '\n' ? editor.newline : (char[]){*text, '\0'}; *it; it++) {
            fwrite("\0\0", 1, strlen(editor.before), file);
            fputc(*it, file);
            fwrite("\0\0", 1, strlen(editor.after), file);
        }
    }
    CHECK_EQ(fclose(file), 0);
    return DEVICE("--mq-config", "topology.json");
}

static const struct editor EDITORS[] = {
    {"", "\n", "", ""},
    {"", "\r\n", "", ""},
    {"", "\r", "", ""},
    {"", " \t\n", "", ""},
    {"\xef\xbb\xbf", "\r\n", "", ""},
    {"\xff\xfe", "\r\n", "", "0"},
    {"\xfe\xff", "\n", "0", ""},
    {"", "\r\n", "", "0"},
    {"", "\n", "0", ""},
    {"", "\r\n", "", "000"},
    {"", "\n", "000", ""},
};

static pid_t start_with_file(const char *text) {
    return start_with_file_of(EDITORS[0], text);
}

CASE(a_file_means_the_same_from_any_editor, ONCE, FAULT) {
    for (size_t at = 0; at < COUNT(EDITORS); at++) {
        expect_clean_report(start_with_file_of(EDITORS[at], "// The readout.\n" CLEAN_FILE), CLEAN);
        expect_refusal(start_with_file_of(EDITORS[at], FILE_WITH(DATA "\"adress\": \"ipc://in\"")),
                       "topology.json:3:", "did you mean \"address\"?");
    }
}

CASE(a_file_may_be_written_loosely, ONCE, FAULT) {
    static const char *const files[] = {
        FILE_WITH(DATA SOCKET),
        FILE_WITH(DATA SOCKET) "\x1a",
        FILE_WITH(DATA "\"address\": \"ipc://in\", \"rcvBufSize\": \"50\""),
        FILE_WITH(DATA "\"address\": \" ipc://in \", \"rcvBufSize\": 50.0, \"autoBind\": \"True\""),
        FILE_WITH(DATA "\"address\": \"ipc:\\/\\/in\", \"rcvBufSize\": 50"),
        FILE_WITH(DATA "/* two\nlines */" SOCKET " // Z\xfcrich, in Latin-1\n"),
        FILE_WITH(DATA "\"sockets\": [{" SOCKET ",},],"),
        FILE_WITH("\"Name\": \"data\", \"TYPE\": \"Pull\", \"method\": \"BIND\", " SOCKET),
    };
    for (size_t at = 0; at < COUNT(files); at++)
        expect_clean_report(start_with_file(files[at]), CLEAN);
}

CASE(a_repeated_address_makes_a_sub_channel_each_time, ONCE, FAULT) {
    const char *both = SEGMENT CLEAN_CHANNEL " | pull bind ipc://in2 zeromq rcvBufSize=50 autoBind=true .";
    expect_clean_report(start_with_file(FILE_WITH(DATA SOCKET ", \"address\": \"ipc://in2\"")), both);
    expect_clean_report(start_with_file(FILE_WITH(DATA "\"sockets\": [{" SOCKET ", \"address\": \"ipc://in2\"}]")),
                        both);
    expect_clean_report(
        DEVICE("--channel-config", "name=data,type=pull,method=bind,address=ipc://in,address=ipc://in2,rcvBufSize=50"),
        both);
}

CASE(a_wrong_file_is_refused_with_its_line, ONCE, FAULT) {
    static const char *const mistakes[][2] = {
        {FILE_WITH(DATA "\"sockets\": [{\"addres\": \"ipc://in\"}]"), "\"addres\"; did you mean \"address\"?"},
        {FILE_WITH(DATA "\"socket\": [{" SOCKET "}]"), "did you mean \"sockets\"?"},
        {FILE_WITH(DATA SOCKET ", \"snd_buf_size\": 5"), "did you mean \"sndBufSize\"?"},
        {FILE_WITH(DATA SOCKET ", \"rate-logging\": 5"), "did you mean \"rateLogging\"?"},
        {FILE_WITH(DATA "\"addr\": \"ipc://in\""), "did you mean \"address\"?"},
        {FILE_WITH(DATA SOCKET ", \"sndBufSize\": \"10k\""), "\"10k\" is not a whole number"},
        {FILE_WITH(DATA SOCKET ", \"sndBufSize\": 1.5"), "\"1.5\" is not a whole number"},
        {FILE_WITH("\"name\": \"data\", \"type\": \"pul\", \"method\": \"bind\", " SOCKET), "\"pul\""},
        {FILE_WITH(DATA "\"address\": \"ipc://z\xfcrich\""), "save the file as UTF-8"},
        {FILE_WITH(DATA SOCKET "}, {" DATA SOCKET), "\"data\" is described twice"},
    };
    for (size_t at = 0; at < COUNT(mistakes); at++)
        expect_refusal(start_with_file(mistakes[at][0]), "topology.json:3:", mistakes[at][1]);
    expect_refusal(start_with_file(FILE_WITH(DATA SOCKET " \"linger\": 0")), "topology.json", "line 3");
    expect_refusal(start_with_file(FILE_WITH(DATA "\"address\": \"tcp://127.0.0.1:99999\"")), "data[0]",
                   "99999 is outside");
    expect_refusal(start_with_file(""), "topology.json", "is empty");
    expect_refusal(DEVICE("--mq-config", "absent.json"), "absent.json", "No such file");
}

CASE(a_file_for_other_devices_is_refused_with_their_ids, ONCE, FAULT) {
    expect_refusal(start_with_file("{\"fairMQOptions\": {\"devices\": [{\"id\": \"sink2\"}, {\"key\": \"relay\"}]}}"),
                   "topology.json has no device \"sink1\"", "\"sink2\", \"relay\"");
}

// ---- The command line

#define LISTED "name=data,type=pull,method=bind,address=ipc://in"

CASE(a_channel_list_may_be_written_loosely, ONCE, FAULT) {
    static const char *const lists[] = {
        LISTED ",rcvBufSize=50",
        "name=data,type=PULL,method=Bind,transport=ZeroMQ,address=IPC://in,rcvBufSize=50",
        "name=data, type=pull, method=bind, address=ipc://in, rcvBufSize=50",
        " name = data ,\ttype = pull,\n method=bind,address=ipc://in,rcvBufSize=50,\r",
        LISTED ",rcvbufsize=50",
        LISTED ",RCVBUFSIZE=50,autobind=YES",
    };
    for (size_t at = 0; at < COUNT(lists); at++)
        expect_clean_report(DEVICE("--channel-config", lists[at]), CLEAN);
    expect_clean_report(DEVICE("--channel-config", LISTED ",transport=SHMEM"), "ipc://in shmem ");
    expect_clean_report(DEVICE("--transport", "ShMem", "--channel-config", LISTED), "ipc://in shmem ");
}

CASE(each_word_for_false_is_false, ONCE, FAULT) {
    static const char *const words[] = {"false", "False", "no", "OFF", "0"};
    for (size_t at = 0; at < COUNT(words); at++)
        expect_clean_report(DEVICE("--channel-config", test_format(LISTED ",autoBind=%s", words[at])),
                            "autoBind=false");
}

CASE(sizes_in_bytes_take_units, ONCE, FAULT) {
    static const char *const sizes[][2] = {
        {"2GiB", "=2147483648 "}, {"64MB", "=64000000 "}, {"1.5 MiB", "=1572864 "}, {"16384", "=16384 "}};
    for (size_t at = 0; at < COUNT(sizes); at++)
        expect_clean_report(DEVICE("--shm-segment-size", sizes[at][0], "--channel-config", LISTED), sizes[at][1]);
    expect_refusal(DEVICE("--shm-segment-size", "2 lots"), "shm-segment-size", "\"2 lots\" is not a size");
    expect_refusal(DEVICE("--shm-segment-size", "-1"), "shm-segment-size", "\"-1\"");
}

CASE(a_wrong_channel_list_is_refused_with_its_cause, ONCE, FAULT) {
    static const char *const mistakes[][3] = {
        {LISTED ",rcvBufSize=10k", "rcvBufSize", "\"10k\" is not a whole number"},
        {LISTED ",sndBufSize=-5", "sndBufSize", "-5 is outside the range"},
        {LISTED ",autoBind=maybe", "autoBind", "\"maybe\" is neither"},
        {"name=data,type=pull,method=bind,adress=ipc://in", "\"adress\"", "did you mean \"address\"?"},
        {"name=data,tpye=pull,method=bind,address=ipc://in", "\"tpye\"", "did you mean \"type\"?"},
        {LISTED ",rcvTimeout=5", "\"rcvTimeout\"", "did you mean \"rcvTimeoutMs\"?"},
        {LISTED ",rcvBufferSize=5", "\"rcvBufferSize\"", "did you mean \"rcvBufSize\"?"},
        {"name,type=pull,method=bind,address=ipc://in", "--channel-config", "name needs a value"},
        {"name=data,type,method=bind,address=ipc://in", "--channel-config", "type needs one value"},
        {"name=data,type=pull,method=bind,address=tcp://127.0.0.1:99999", "data", "99999 is outside the range"},
        {"name=data,type=pull,method=bind,address=tcp://127.0.0.1:55x5", "data", "\"55x5\" is not a whole number"},
        {"name=data,type=pull,method=connect,address=tcp://127.0.0.1", "tcp://127.0.0.1", "needs a host and a port"},
        {"name=data,type=pull,method=connect,address=tcp://127.0.0.1:*", "tcp://127.0.0.1:*", "port"},
        {"name=data,type=pull,method=bind,address=127.0.0.1:5555", "127.0.0.1:5555", "must start with tcp://"},
        {"name=data,type=pull,address=ipc://in", "data", "no method"},
        {"name=data,method=bind,address=ipc://in", "data", "no type"},
    };
    for (size_t at = 0; at < COUNT(mistakes); at++)
        expect_refusal(DEVICE("--channel-config", mistakes[at][0]), mistakes[at][1], mistakes[at][2]);
    expect_refusal(DEVICE("--channel-config", LISTED, LISTED "2"), "\"data\"", "described twice");
    expect_refusal(DEVICE("--channel-config", LISTED, "--channel-config", LISTED "2"), "\"data\"", "described twice");
    // The shell has cut this one at a space, and what is left of it would bind some other address.
    expect_refusal(DEVICE("--channel-config", "name=data,type=pull,method=bind,", "address=ipc://in"),
                   "address=ipc://in", "has no name");
}

CASE(what_may_be_meant_for_others_only_warns, ONCE, FAULT) {
    expect_report(DEVICE("--channel-config", LISTED ",rcvBufSize=50,owner=daq"), CLEAN);
    CHECK_CONTAINS(device_output(), "ignoring unknown key \"owner\"");
    static const char *const options[][2] = {{"--sesion", "did you mean --session?"},
                                             {"--shm_segment_size", "did you mean --shm-segment-size?"},
                                             {"--Transport", "did you mean --transport?"},
                                             {"--beam-energy", "unknown option --beam-energy\n"}};
    for (size_t at = 0; at < COUNT(options); at++) {
        expect_report(DEVICE(options[at][0], "x", "--channel-config", LISTED ",rcvBufSize=50"), CLEAN);
        CHECK_CONTAINS(device_output(), options[at][1]);
    }
}

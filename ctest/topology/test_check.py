"""fmq check and fmq graph, which start nothing."""

import re
from pathlib import Path
from xml.etree import ElementTree

from casting import actor, device, keys, link, topology

from fmq_testing import Programs, write

# A comment says what the line's mistake must mention.
WRONG_TOML = r"""
    nmae = "x"                          # did you mean "name"
    flags = ["--transport", "zeromq"]   # give `transport` at the top
    directory = "http://one:2379"       # unknown scheme
    [device.a]
    command = ["fairmq-bsampler"]
    cuont = 2                           # did you mean "count"
    [device.b]
    command = ["fairmq-snik"]           # no program "fairmq-snik"
    count = 2
    [device.far]
    command = "fairmq-sink --rate 1"    # a list of words
    host = 1
    cpus = "3-1"                        # outside the range
    restart = "yes"                     # never, on-failure
    [device.b-1]                        # rename one
    command = ["fairmq-sink", "{idnex}"] # did you mean "index"
    [device.none]                       # has no command
    count = 0                           # outside the range 1 to
    [device.own]
    command = ["fairmq-sink", "--id=x"] # --id would clash
    [[link]]
    from = "aa.data"                    # did you mean "a"
    to = "b"                            # names no channel
    pattern = "push-sub"                # do not match
    sndBufSize = "lots"                 # not a whole number
    [[link]]                            # a.p is a pair, and would have two peers
    from = "a.p"
    to = "b.p"
    pattern = "pair"
    [[link]]                            # shmem cannot join node 1 and node 0
    from = "a.s"
    to = "far.s"
    pattern = "push-pull"
    transport = "shmem"
    [[link]]
    from = "a.one"
    to = "b.one"
    pattern = "pub-sub"
    address = "tcp://*:5555"
    [[link]]                            # port 5555 is bound by a.two and by a.one (line 35)
    from = "a.two"
    to = "b.two"
    pattern = "push-pull"
    address = "tcp://localhost:5555"
    [[link]]                            # push here and pub in an earlier link
    from = "a.one"
    to = "own.data"
    pattern = "push-pull"
    [[link]]                            # has no pattern
    from = "a.x"
    to = "b.x"
    [[link]]
    from = "a.y"
    to = "b.y"
    pattern = "pull-push"               # swap "from" and "to"
    """

WRONG_JSON = """
    {"fairMQOptions": {"devices": [
      {"id": "a", "channels": [
        {"name": "one", "type": "push", "method": "bind", "address": "tcp://*:5555"},
        {"name": "two", "type": "pair", "method": "bind", "address": "ipc://two", "transport": "shmem"},
        {"name": "three", "type": "push", "method": "bind", "address": "tcp://*:5556"},
        {"name": "four", "type": "push", "method": "bind", "adress": "tcp://*:1"}]}, // did you mean "address"
      {"id": "b", "channels": [
        {"name": "one", "type": "sub", "method": "connect", "address": "tcp://localhost:5555"}, // do not match
        {"name": "two", "type": "pair", "method": "connect", "address": "ipc://two", "transport": "zeromq"}, // talk to
        {"name": "again", "type": "pair", "method": "connect", "address": "ipc://two"}, // has a peer already
        {"name": "three", "type": "push", "method": "bind", "address": "tcp://*:5556"}, // port 5556 is bound by
        {"name": "bare", "method": "bind"}]} // no type is given
    ]}}
    """


def check_marked_lines(programs: Programs, file: Path, mark: str) -> None:
    lines = enumerate(file.read_text().splitlines(), 1)
    expected = {number: line.split(mark)[1] for number, line in lines if mark in line}
    found = programs.run("fmq", "check", file.name, "--json", status=2).json()["mistakes"]
    assert [mistake["line"] for mistake in found] == list(expected), found
    printed = programs.run("fmq", "check", file.name, status=2).stderr
    for mistake in found:
        assert expected[mistake["line"]] in mistake["message"]
        assert f"\n{file.name}:{mistake['line']}: {mistake['message']}\n" in printed


def test_all_mistakes_are_named_at_once(programs: Programs) -> None:
    check_marked_lines(programs, write("wrong.toml", WRONG_TOML), " # ")
    assert programs.run("fmq", "run", "wrong.toml", "--local", status=2).stderr.count("wrong.toml:") > 15


def test_flags_that_the_run_would_overrule_are_refused(programs: Programs) -> None:
    for flag in ("--transport=zeromq", "--session=other"):
        assert "would clash" in programs.run("fmq", "run", topology(actor("a")), "--", flag, status=2).stderr


def test_a_fairmq_json_file_is_checked(programs: Programs) -> None:
    check_marked_lines(programs, write("wrong.json", WRONG_JSON), " // ")
    write("right.json", re.sub(r".* // .*\n", "", WRONG_JSON).replace('{"id": "b", "channels": [', "]}"))
    assert "no mistakes in 1 device and 3 channels" in programs.run("fmq", "check", "right.json").stdout


def test_other_editors_give_the_same_result(programs: Programs) -> None:
    text = Path(topology(actor("a", count=2), actor("b"), link("a.out", "b.in"))).read_text().replace('"b', '"bü')
    results = set()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        for newline in ("\n", "\r\n", "\r"):
            Path("t.toml").write_text(text, encoding, newline=newline)
            results.add(programs.run("fmq", "graph", "t.toml").stdout)
    assert len(results) == 1
    Path("t.toml").write_text(text, "latin-1")
    assert "not in UTF-8" in programs.run("fmq", "check", "t.toml", status=2).stderr
    Path("t.toml").write_text(text.replace('"push-pull"', "“push-pull”"))
    assert "t.toml:9: this is not valid TOML" in programs.run("fmq", "check", "t.toml", status=2).stderr


def test_limits_are_refused(programs: Programs) -> None:
    def refusal(*parts: str) -> str:
        return programs.run("fmq", "check", topology(*parts), status=2).stderr

    assert "more than 10000 devices" in refusal(actor("a", count=6000), actor("b", count=6000))
    assert "1000000 connections" in refusal(actor("a", count=1001), actor("b", count=1000), link("a.out", "b.in"))
    assert "1000 addresses" in refusal(actor("a"), actor("b", count=1001), link("a.out", "b.in", sub_channels="from"))
    assert "128 KiB" in refusal("[variables]\n", keys(big="x" * 100_000), actor("a", "{big}" * 10_000))
    assert "limit of 1 MiB" in programs.run("fmq", "check", "/dev/zero", status=2).stderr


def test_the_defaults_follow_the_guide(programs: Programs) -> None:
    file = topology(
        actor("source"),
        actor("worker", count=3),
        actor("builder", count=2, host=[0, 1]),
        actor("sink", host=1),
        link("source.out", "worker.in"),
        link("worker.out", "builder.in"),
        link("builder.out", "sink.in"),
        link("builder.news", "worker.news", "pub-sub"),
    )
    edges = programs.run("fmq", "graph", file, "--json").json()["edges"]
    expected = [("from", "shmem"), ("to", "zeromq"), ("to", "zeromq"), ("from", "zeromq")]
    assert [(edge["bind"], edge["transport"]) for edge in edges] == expected
    assert "run inside a Slurm allocation" in programs.run("fmq", "run", file, status=2).stderr


def test_names_stay_text_in_a_graph(programs: Programs) -> None:
    name = 'a"]; x -> y <b>&amp; \\N `|#\n\x1b'
    file = topology(device(name, "p", host="h"), device("b", "p", count=2), link(f"{name}.out", "b.in"))
    write("t.dot", programs.run("fmq", "graph", file, "--instances").stdout)
    picture = ElementTree.fromstring(programs.run("dot", "-Tsvg", "t.dot").stdout)
    assert len(picture.findall(".//{*}g[@class='node']")) == 3
    assert name.replace("\n", "\\n").replace("\x1b", "\\u{1b}") in [it.text for it in picture.findall(".//{*}text")]
    mermaid = programs.run("fmq", "graph", file, "--format", "mermaid").stdout
    labels = re.findall(r'"([^"]*)"', mermaid)
    assert len(labels) == 5
    assert not re.search(r"[<>&`|\\\]\x1b]", "".join(labels).replace("<br>", ""))

"""What the pages name exists, and the source is laid out as architecture.md says."""

import functools
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
from manual import BLOCKS, FENCED, PAGES, TAKEN, commands

from fmq_testing import PROJECT, Programs

# ctest/guide, ctest/fortran and bindings/python/tests run all of these. The reference is compared with fmq.h.
TESTED_AS_A_WHOLE = [
    ("docs/c-guide.md", "c"),
    ("docs/fortran.md", "fortran"),
    ("docs/python.md", "python"),
    ("docs/c-reference.md", "c"),
]


def test_each_block_with_a_language_has_a_test() -> None:
    for path in Path(__file__).parent.glob("test_*.py"):
        importlib.import_module(path.stem)
    left = [it for it in BLOCKS if it.language and it not in TAKEN]
    assert not [it for it in left if (it.page, it.language) not in TESTED_AS_A_WHOLE]


def anchors(text: str) -> set[str]:
    titles = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", text))
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_each_link_leads_somewhere() -> None:
    known = {PROJECT / page: anchors(text) for page, text in PAGES.items()}
    broken = []
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", FENCED.sub("", text)):
            target = (PROJECT / page).parent.joinpath(file).resolve() if file else PROJECT / page
            if not target.exists() or (anchor and anchor not in known.get(target, ())):
                broken.append(f"{page}: {file}#{anchor}")
    assert not broken


def test_the_readme_lists_each_page() -> None:
    assert not [page for page in PAGES if page.startswith("docs/") and f"]({page})" not in PAGES["README.md"]]


def test_each_file_that_is_named_exists() -> None:
    pattern = r"(?<![\w/.-])(?:src|ctest|benches|scripts|bindings|include|examples-\w+)/[\w/.-]*\w"
    named = {(page, path) for page, text in PAGES.items() for path in re.findall(pattern, text)}
    assert len(named) > 20
    assert not [(page, path) for page, path in named if not (PROJECT / path).exists()]


def test_each_make_target_exists() -> None:
    targets = re.findall(r"(?m)^([\w-]+):", (PROJECT / "Makefile").read_text())
    named = {it for text in PAGES.values() for it in re.findall(r"(?m)(?:`|^ {4})make ([a-z][\w-]*)", text)}
    assert "demo" in named
    assert named <= set(targets)


@functools.cache
def flags_of(*program: str) -> set[str]:
    return set(re.findall(r"--[\w-]+", subprocess.check_output([*program, "--help"], text=True)))


def test_each_command_has_the_flags_that_it_is_shown_with() -> None:
    """This also covers the commands that need a broker, a cluster or a terminal."""
    shown = [it.text for it in BLOCKS if re.match(r"(\$ )?(fmq |fairmq-)", it.text)]
    lines = [it for text in shown for it in commands(text.partition("\n")[0] if text[0] == "$" else text)]
    assert len(lines) > 30
    for words in (it for it in lines if re.fullmatch(r"fmq|fairmq-\w+", it[0])):
        own = re.split(r" (?:--|\|) ", " ".join(words))[0]
        program = re.match(r"fairmq-\w+|fmq (ctl broker \w+|(ctl|directory) [a-z]+|[a-z]+)", own)
        assert program
        assert set(re.findall(r"--[\w-]+", own)) <= flags_of(*program[0].split()), own


def test_each_c_name_is_the_headers() -> None:
    declared = set(re.findall(r"\w+", (PROJECT / "include/fmq.h").read_text()))
    for page in (f"docs/{it}.md" for it in ("c-guide", "c-reference", "configuration", "devices", "programs")):
        assert set(re.findall(r"`(fmq_\w+)[`(]", PAGES[page])) <= declared, page


def test_the_reference_is_the_headers(programs: Programs) -> None:
    reference = PAGES["docs/c-reference.md"]
    assert programs.run(sys.executable, PROJECT / "scripts/reference.py").stdout == reference, "run 'make header'"
    code = re.sub(r"//.*|.*FMQ_H\b.*", "", (PROJECT / "include/fmq.h").read_text())
    assert set(re.findall(r"\bfmq_\w+", code)) == set(re.findall(r"(?m)^### (\w+)", reference))
    assert set(re.findall(r"\bFMQ_\w+", code)) <= set(re.findall(r"(?m)^(?:#define|) +(FMQ_\w+) ", reference))


@pytest.mark.parametrize(("folder", "root"), [("src", "lib.rs"), ("src/bin/fmq", "main.rs")])
def test_imports_run_one_way(folder: str, root: str) -> None:
    table = PAGES["docs/architecture.md"].split(f"| Module of `{folder}` |")[1].split("\n\n")[0]
    order = re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|[^|]*", table)))
    assert sorted(order) == sorted(re.findall(r"mod (\w+);", (PROJECT / folder / root).read_text()))
    for at, module in enumerate(order):
        for path in [*(PROJECT / folder).glob(f"{module}.rs"), *(PROJECT / folder / module).rglob("*.rs")]:
            if is_test_module(path):
                continue
            code = re.sub(r"//.*", "", path.read_text()).split("#[cfg(test)]\nmod tests {")[0]
            # `super` leaves the module from its top file, and `super::super` from one below.
            depth = len(path.relative_to(PROJECT / folder).parts) - (path.name == "mod.rs")
            paths = re.findall(rf"(?:\bcrate::|(?:super::){{{depth}}})(\{{[^;]*|\w+)", code)
            used = {name for it in paths for name in re.findall(r"(?<![\w:])\w+", it)}
            assert not used & set(order[:at]), f"{path} imports from above"


def is_test_module(path: Path) -> bool:
    parent = path.with_name("mod.rs")
    return parent.exists() and f"#[cfg(test)]\nmod {path.stem};" in parent.read_text()

"""Reads fmq.h, and writes its declarations as Rust would."""

import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
PROJECT = PACKAGE.parents[1]
HEADER = re.sub(r"//.*", "", (PROJECT / "include/fmq.h").read_text())

RUST_TYPES = {"void": "c_void", "char": "c_char", "int": "c_int", "double": "f64", "size_t": "usize"}


def rust_type(declaration: str) -> str:
    base, *levels = re.sub(r"\b(struct|enum) ", "", declaration).split("*")
    is_const, name = "const" in base.split(), base.split()[-1]
    rust = RUST_TYPES.get(name, re.sub(r"^(?:(u)|(i))i?nt(\d+)_t$", r"\1\2\3", name))
    for level in levels:
        rust, is_const = f"*{'const' if is_const else 'mut'} {rust}", "const" in level
    return rust


def signature(result: str, parameters: str) -> str:
    named = re.findall(r"\s*([^,]+?[ *])(\w+)(?:,|$)", parameters)
    arrow = "" if result.strip() == "void" else f" -> {rust_type(result)}"
    return f"({', '.join(f'{name}: {rust_type(kind)}' for kind, name in named)}){arrow}"


FUNCTIONS = {
    name: f"pub fn {name}{signature(result, parameters)};"
    for result, name, parameters in re.findall(r"^(?!typedef)(\w[\w *]*?)(fmq_\w+)\(([^)]*)\);", HEADER, re.MULTILINE)
}
CALLBACKS = {
    name: f'pub type {name} = Option<unsafe extern "C" fn{signature(result, parameters)}>;'
    for result, name, parameters in re.findall(r"typedef ([\w *]+)\(\*(\w+)\)\(([^)]*)\);", HEADER)
}
CONSTANTS = {name: int(value) for name, value in re.findall(r"(FMQ_\w+) (?:= )?(-?\d+)", HEADER)}

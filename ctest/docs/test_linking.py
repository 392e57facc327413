"""The CMake lines of the guides find an installation."""

from pathlib import Path

from manual import take

from fmq_testing import BUILD, Programs, write

PROJECTS = [
    ("C", take("docs/c-guide.md", "find_package"), "my-program main.c"),
    ("CXX", take("docs/cpp.md", "find_package"), "readout main.cpp"),
    ("Fortran", take("docs/fortran.md", "find_package"), "readout main.f90"),
]


def test_each_language_finds_its_target(programs: Programs) -> None:
    programs.run("cmake", "--install", BUILD, "--prefix", "prefix")
    for language, text, program in PROJECTS:
        *finding, linking = text.splitlines()
        start = ["cmake_minimum_required(VERSION 3.22)", f"project(site {language})"]
        write(f"{language}/CMakeLists.txt", "\n".join([*start, *finding, f"add_executable({program})", linking]))
        write(f"{language}/{program.split()[1]}", "")
        programs.run("cmake", "-S", language, "-B", f"{language}/build", f"-DCMAKE_PREFIX_PATH={Path.cwd()}/prefix")

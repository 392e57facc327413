"""What all subcommands share."""

from fmq_testing import Programs


def test_completions_name_the_subcommands(programs: Programs) -> None:
    for shell in ("bash", "zsh", "fish"):
        assert "completions" in programs.run("fmq", "completions", shell).stdout


def test_a_wrong_command_line_gives_status_2(programs: Programs) -> None:
    assert "completions" in programs.run("fmq", "completion", status=2).stderr

"""What the programs share at a terminal: man pages and completion through the real man, bash and zsh, and progress."""

import os
import re
import shlex

import pytest

from support import BIN, run
from terminal import Terminal

SHARE = BIN.parent / "share"
PROGRAMS = ["memcap", "memreport", "memview"]


def options_in_help(*command):
    return set(re.findall(r"^  (?:-\w, |    )(--[a-z-]+)", run(*command, "--help").stdout, re.MULTILINE))


def reports():
    listing = run("memreport", "--help").stdout.partition("Reports:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def man_page(program):
    done = run("man", "--warnings", "-M", SHARE / "man", program, env={"MANWIDTH": 200, "LC_ALL": "C.UTF-8"})
    assert done.stderr == ""
    return done.stdout


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_man_page_has_every_option_of_the_help(program):
    options = options_in_help(program)
    assert "--version" in options
    assert options <= set(re.findall(r"--[a-z-]+", man_page(program)))


def test_the_man_page_has_every_report_and_its_options():
    page = man_page("memreport")
    assert {"summary", "stats"} <= set(reports())
    for report in reports():
        assert re.search(rf"^ +{report} ", page, re.MULTILINE)
        assert options_in_help("memreport", report) <= set(re.findall(r"--[a-z-]+", page))


def bash_offers(folder, line):
    words = re.sub("=", " = ", line).split() + [""] * line.endswith(" ")
    script = f"""source {SHARE}/bash-completion/completions/{words[0]}
        COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}
        _{words[0]}; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return set(run("bash", "-c", script, cwd=folder).stdout.splitlines()) - {""}


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("memreport mod", {"modules", "model run.zst"}),
        ("memreport modules mod", {"model run.zst"}),
        ("memreport --format ", {"table", "csv", "json", "yaml", "markdown", "rst"}),
        ("memreport --format=j", {"json"}),
        ("memreport --format json ite", {"iterations"}),
        ("memreport --depth ", set()),
        ("memreport stats --sa", {"--save-dir"}),
        ("memreport modules --sa", set()),
        ("memview --fo", {"--follow"}),
        ("memcap -c mo", {"model run.zst"}),
        ("memcap -q memrep", {"memreport"}),
        ("memcap python --se", set()),
    ],
)
def test_bash_completes(tmp_path, line, offers):
    (tmp_path / "model run.zst").touch()
    assert bash_offers(tmp_path, line) == offers


def test_zsh_completes_as_a_person_types(tmp_path):
    (tmp_path / "run.zst").touch()
    (tmp_path / ".zshrc").write_text(
        f"fpath=({SHARE}/zsh/site-functions $fpath); autoload compinit; compinit -u -D; bindkey -e; PS1=ready\n"
        'show() { print -r "<<$BUFFER>>done"; BUFFER= }; zle -N show; bindkey "^G" show\n'
    )
    with Terminal("zsh", "-d", "-i", cwd=tmp_path, env={"ZDOTDIR": str(tmp_path)}) as shell:
        shell.expect("ready")
        for typed, completed in [
            ("memreport modu", "memreport modules"),
            ("memreport modules r", "memreport modules run.zst"),
            ("memreport --format ma", "memreport --format markdown"),
            ("memreport stats --sa", "memreport stats --save-dir="),
            ("memview --fol", "memview --follow"),
            ("memcap --fo", "memcap --force"),
            ("memcap -o new memreport ite", "memcap -o new memreport iterations"),
            ("memcap -q memreport ite", "memcap -q memreport iterations"),
        ]:
            shell.type(f"{typed}\t\a", then="<<")
            assert shell.expect(">>done").strip() == completed


def test_a_terminal_gets_a_progress_bar_that_is_wiped(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with Terminal("memreport", "-", stdin=tmp_path / "pipe") as terminal:
        with (tmp_path / "pipe").open("w") as pipe:
            terminal.expect("\rReading")
            pipe.write("no trace")
        assert terminal.expect("memreport: ").endswith("\r\x1b[K")

"""The traces of a script that uses fixtures/scripts/capture/cases.py."""

from support import PYTHON, SCRIPTS, Recording, run


def run_cases(script, folder, **options):
    done = run(PYTHON, SCRIPTS / "capture" / script, cwd=folder, **options)
    assert "memcap:" not in done.stderr
    played = Recording(folder / "trace.zst", done.returncode, done.stdout, done.stderr)
    return {name: played[name] for name in played.truth}

import os
import subprocess
import sys

import pytest

from bids_app import defaults, resources
from bids_app.cli.options import read_options
from bids_app.cli.parser import build_parser
from bids_app.study.designs.designs import DESIGNS


def command(*arguments, flags=()):
    argv = [sys.executable, *flags, "-m", "bids_app", *map(str, arguments)]
    return subprocess.run(argv, capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    done = command("--help", flags=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--sample-column" in done.stdout and "argparse" in imported
    assert not imported & {"numpy", "pandas", "rich", "nipype", "bids"}


def test_help_shows_the_everyday_options_and_help_all_the_rest():
    everyday, everything = command("--help").stdout, command("--help-all").stdout
    assert "--target" in everyday and "--inner-folds" not in everyday
    assert len(everyday.splitlines()) < 0.6 * len(everything.splitlines())
    flags = [flag for action in build_parser()._actions for flag in action.option_strings[:1]]
    assert [flag for flag in flags if flag not in everything] == []


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["{data}", "{out}", "dataset"], 17, "invalid choice"),
        (["{data}", "{out}", "group", "--folds", "1"], 64, "from 2 to 100"),
        (["{data}", "{out}", "group", "--holdout", "nan"], 64, "from 0.01 to 0.9"),
        (["{data}", "{out}", "group", "--permutatons", "9"], 64, "mean --permutations?"),
        (["{data}", "{data}", "group"], 64, "never written to"),
        (["{data}/absent", "{out}", "group"], 66, "not a folder"),
        (["{data}", "{data}/file", "group"], 73, "is a file"),
        (["{data}", "{data}/file/below", "group"], 73, "Not a directory"),
    ],
)
def test_mistakes_get_a_message_and_their_exit_code(tmp_path, arguments, code, message):
    (tmp_path / "file").touch()
    done = command(*(word.format(data=tmp_path, out=tmp_path / "out") for word in arguments))
    assert (done.returncode, message in done.stderr) == (code, True), done.stderr
    assert "Traceback" not in done.stderr


def test_underscores_prefixes_and_repeats(tmp_path):
    labels = ["--participant_label", "sub-01", "02", "--participant-label", "03"]
    options = read_options([str(tmp_path), str(tmp_path / "out"), "participant", *labels])
    assert options.participant_label == ["01", "02", "03"]


def test_the_parsers_choices_are_the_registered_ones():
    assert tuple(DESIGNS) == defaults.DESIGNS


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_nprocs_is_held_to_the_affinity(tmp_path):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        options = read_options([str(tmp_path), str(tmp_path / "out"), "group", "--nprocs", "8"])
    finally:
        os.sched_setaffinity(0, allowed)
    assert options.nprocs == 1


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/slurm/job", "slurm/memory.max"), ("4:memory:/docker/1", "memory/memory.limit_in_bytes")],
)
def test_memory_is_held_to_the_tightest_cgroup(tmp_path, membership, file):
    files = {
        "proc/self/cgroup": membership,
        "sys/fs/cgroup/slurm/job/memory.max": "max",
        f"sys/fs/cgroup/{file}": str(300 * 2**20),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert resources.allowed_memory_mb(tmp_path) == 300

import json
import shlex
import subprocess

import pytest

from bids_app.cli.parser import build_parser
from scripts.make_boutiques import DESCRIPTOR, build_descriptor


def bosh(*arguments, cwd=None):
    done = subprocess.run(["bosh", *arguments], capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def launch(folder, invocation):
    (folder / "invocation.json").write_text(json.dumps(invocation))
    options = ("--no-container", "--skip-data-collection")
    bosh("exec", "launch", *options, DESCRIPTOR, "invocation.json", cwd=folder)


def validator_errors(folder):
    command = ["bids-validator-deno", folder, "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    issues = json.loads(done.stdout)["issues"]["issues"]
    return [issue for issue in issues if issue["severity"] == "error"]


def test_descriptor_has_not_drifted_from_the_parser():
    committed = json.loads(DESCRIPTOR.read_text())
    assert committed == build_descriptor(), "Run `python -m scripts.make_boutiques`."


def test_descriptor_is_valid_and_keeps_its_released_ids():
    assert bosh("validate", DESCRIPTOR).strip() == "OK"
    ids = {item["id"] for item in build_descriptor()["inputs"]}
    released = {"InputDataset", "OutputLocation", "AnalysisLevel", "SubjectLabel"}
    assert ids >= released | {"Help", "ToolVersion"}


def test_every_input_reaches_the_parser_unchanged(tmp_path):
    invocation, expected = {}, {}
    for item in build_descriptor()["inputs"]:
        if item["id"] in ("Help", "HelpAll", "ToolVersion"):
            continue
        text = item.get("value-choices", [f"{item['id']}'s $value"])[-1]
        value = {"Flag": True, "Number": item.get("maximum")}.get(item["type"], text)
        invocation[item["id"]] = [value, value] if item.get("list") else value
        expected[item["name"].replace(" ", "_")] = invocation[item["id"]]
    (tmp_path / "all.json").write_text(json.dumps(invocation))
    printed = bosh("exec", "simulate", DESCRIPTOR, "-i", tmp_path / "all.json")
    program, *argv = shlex.split(printed.strip().splitlines()[-1])
    assert program == "parcelwise"
    assert vars(build_parser().parse_args(argv)) == expected | {"help": None, "help_all": None}


@pytest.mark.parametrize("features", ["connectome", "gray-matter"])
def test_both_levels_launch_and_write_valid_bids(features, small_study, tmp_path):
    output = tmp_path / "the output"
    source, participant, group = {
        "connectome": (small_study.fmriprep, {"Atlas": str(small_study.atlas)}, {}),
        "gray-matter": (small_study.cat12, {}, {"SearchSteps": 2}),
    }[features]
    both = {"InputDataset": str(source), "OutputLocation": str(output), "Features": features}
    both |= {"Nprocs": 1}
    participant |= both | {"AnalysisLevel": "participant"}
    launch(tmp_path, participant | {"SubjectLabel": ["0001"]})
    assert [path.name for path in output.glob("sub-*/")] == ["sub-0001"]
    assert any(output.glob("sub-0001*.html"))
    launch(tmp_path, participant | {"SkipReports": True})
    assert validator_errors(output) == []

    group |= both | {"AnalysisLevel": "group", "Folds": 3, "InnerFolds": 2, "Repeats": 1}
    launch(tmp_path, group | {"SkipReports": True})
    assert len((output / "group/main/summary.tsv").read_text().splitlines()) > 1
    # One stray file shows that the validator does look.
    (output / "sub-0001/stray.txt").write_text("stray")
    assert {error["location"] for error in validator_errors(output)} == {"/sub-0001/stray.txt"}

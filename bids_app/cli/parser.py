"""Every option of `parcelwise`. An option that is not given is None."""

import argparse

from bids_app import __version__, defaults
from bids_app.cli.arguments import Number, Parser
from bids_app.registry import FEATURE_KINDS, MODELS, TARGETS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


# What --help shows. The rest is under --help-all.
EVERYDAY = {
    *("participant_label", "task", "features", "feature_pattern", "atlas", "nprocs", "mem_mb"),
    *("denoise", "bold_pattern", "datasets", "sample_column", "external", "phenotypes", "target"),
    *("class_names", "subgroups", "keep", "drop", "models", "confounds", "apply"),
}


class _Help(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        if self.dest == "help":
            for action in (
                action for group in parser._action_groups[2:] for action in group._group_actions
            ):
                action.help = action.help if action.dest in EVERYDAY else argparse.SUPPRESS
        parser.print_help()
        parser.exit()


class _Section:
    """A titled group of options, each of which can also be spelt with underscores."""

    def __init__(self, parser: Parser, title: str) -> None:
        self._group = parser.add_argument_group(title)

    def add(self, flag: str, text: str, usual: object = None, **keywords: Any) -> None:
        text += "" if usual is None else f" (default: {usual})"
        if keywords.get("nargs"):
            keywords["action"] = "extend"
        action = self._group.add_argument(flag, help=text, default=None, **keywords)
        # Registered directly, so that the help lists one spelling.
        self._group._option_string_actions["--" + flag[2:].replace("-", "_")] = action


def build_parser() -> Parser:
    parser = Parser(
        prog="parcelwise",
        usage="%(prog)s BIDS_DIR OUTPUT_DIR {participant,group} [options]",
        description="Does a brain classifier hold up on other people's data? `participant` turns "
        "scans into features; `group` trains classifiers and tests them across samples.",
        allow_abbrev=False,
        add_help=False,
        formatter_class=lambda prog: argparse.HelpFormatter(prog, max_help_position=34),
    )
    parser.add_argument("-h", "--help", action=_Help, nargs=0, help="show the everyday options")
    parser.add_argument("--help-all", action=_Help, nargs=0, help="show every option")
    parser.add_argument("bids_dir", metavar="BIDS_DIR", help="preprocessed scans, or connectomes")
    parser.add_argument("output_dir", metavar="OUTPUT_DIR", help="where the results go")
    parser.add_argument("analysis_level", choices=["participant", "group"], help="the level to run")
    parser.add_argument("--version", action="version", version=f"parcelwise {__version__}")
    _both_levels(_Section(parser, "both levels"))
    _participant(_Section(parser, "participant level"))
    _datasets(_Section(parser, "group level: datasets"))
    _people(_Section(parser, "group level: people"))
    _models(_Section(parser, "group level: models"))
    return parser


def options_of_other_level(parser: argparse.ArgumentParser, level: str) -> list[argparse.Action]:
    other = "group level" if level == "participant" else "participant level"
    sections = [group for group in parser._action_groups if str(group.title).startswith(other)]
    return [action for section in sections for action in section._group_actions]


def _both_levels(section: _Section) -> None:
    add = section.add
    add("--participant-label", "only these people", metavar="LABEL", nargs="+")
    add("--session-label", "only these sessions", metavar="LABEL", nargs="+")
    add("--task", "only these tasks", metavar="LABEL", nargs="+")
    add("--bids-filter-file", "JSON of entities that select scans, as in fMRIPrep", metavar="FILE")
    add("--features", "what to predict from", defaults.FEATURES, choices=list(FEATURE_KINDS))
    add(
        "--feature-pattern",
        "where time series, matrices, maps or a table lie in BIDS_DIR, such as "
        "'cpac/*/*_{subject}_rois_cc200.1D'",
        metavar="PATTERN",
    )
    add(
        "--atlas",
        "a label image or dlabel file; at group level, also the name of one atlas among "
        "several, or the number of parcels",
        "Schaefer 400 with 36 subcortical Brainnetome parcels",
        metavar="NAME|FILE",
    )
    add("--atlas-space", "the atlas's space, if its name does not give it", metavar="SPACE")
    add("--space", "use scans in this space", "one that the atlas shares", metavar="SPACE")
    add("--nprocs", "CPUs to use", "all allowed", metavar="N", type=Number(int, 1, 4096))
    add("--mem-mb", "memory to use", "all allowed", metavar="MB", type=Number(int, 1, 10**9))
    add("--work-dir", "where finished work is kept for reruns", "OUTPUT_DIR/work", metavar="DIR")
    add("--skip-reports", "write no HTML", action="store_true")


def _participant(section: _Section) -> None:
    add = section.add
    add(
        "--denoise",
        "confounds to regress out",
        "auto, which is wm-csf after FIX or AROMA and otherwise motion",
        choices=defaults.DENOISE,
    )
    add(
        "--min-coverage",
        "a parcel with a smaller share of its voxels covered is n/a",
        defaults.MIN_COVERAGE,
        metavar="FRACTION",
        type=Number(float, 0, 1),
    )
    add(
        "--bold-pattern",
        "where non-BIDS images are, such as '{subject}/wfiltered_func_data_clean.nii'",
        metavar="PATTERN",
    )
    add("--assume-space", "the space of images whose names do not give it", metavar="SPACE")
    add("--cleaned", "the images were already cleaned this way", choices=["fix"])
    add(
        "--use-plugin",
        "YAML with a nipype plugin and its arguments, as in fMRIPrep",
        metavar="FILE",
    )


def _datasets(section: _Section) -> None:
    add = section.add
    add("--dataset-name", "the name of BIDS_DIR's dataset", "its folder's", metavar="NAME")
    add("--datasets", "further participant outputs, each a sample", metavar="NAME=PATH", nargs="+")
    add("--study", "TOML with one table for each dataset", metavar="FILE")
    add("--sample-column", "split a dataset into samples by this column", metavar="COLUMN")
    add("--external", "samples that are only tested on, unmatched", metavar="NAME", nargs="+")
    add("--analysis", "the folder under group/", defaults.ANALYSIS, metavar="LABEL")


def _people(section: _Section) -> None:
    add = section.add
    add("--phenotypes", "tables of people", "participants.tsv", metavar="[NAME=]FILE", nargs="+")
    add("--id-column", "the column of ids", "participant_id", metavar="COLUMN")
    add("--target", "the column to predict: 2 to 10 classes, or numbers", "sex", metavar="COLUMN")
    add("--target-type", "what 3 to 10 distinct numbers are", choices=list(TARGETS))
    add("--age-column", "the column of ages", "age", metavar="COLUMN")
    add("--sex-coding", "what codes mean, as in 1=male 2=female", metavar="CODE=SEX", nargs="+")
    add("--family-column", "the column of family ids, or none", "family_id", metavar="COLUMN")
    add(
        "--motion-column",
        "the column of mean framewise displacement",
        "mean_fd or the like",
        metavar="COLUMN",
    )
    add(
        "--class-names",
        "names for the target's codes, as in 1=autism 2=control",
        metavar="CODE=NAME",
        nargs="+",
    )
    add(
        "--subgroups",
        "compare recall or error between the groups of these columns",
        metavar="COLUMN",
        nargs="+",
    )
    add("--min-age", "leave out younger people", metavar="YEARS", type=Number(float, 0, 150))
    add("--keep", "keep only people with these values", metavar="COLUMN=VALUE", nargs="+")
    add("--drop", "leave out people with these values", metavar="COLUMN=VALUE", nargs="+")
    add("--max-mean-fd", "leave out people who move more", metavar="MM", type=Number(float, 0, 100))
    add(
        "--match",
        "match two classes on these columns, or none",
        "age, for single samples and their compounds",
        metavar="COLUMN",
        nargs="+",
    )
    add(
        "--age-caliper",
        "the largest age difference in a matched pair",
        defaults.AGE_CALIPER,
        metavar="YEARS",
        type=Number(float, 0, 150),
    )


def _models(section: _Section) -> None:
    add = section.add
    add(
        "--models",
        f"what to train: {', '.join(MODELS)}, or your own scikit-learn estimator as "
        "FILE.py:NAME or MODULE:NAME",
        "those that suit the features and the target",
        metavar="MODEL",
        nargs="+",
    )
    add("--parcels", "train only these parcels or networks", metavar="NAME", nargs="+")
    add(
        "--confounds",
        "remove these columns inside every fit, or none",
        "age, but none for gray matter",
        metavar="COLUMN",
        nargs="+",
    )
    add(
        "--extrapolate-confounds",
        "do not hold test people's confounds to the training range",
        action="store_true",
    )
    add("--folds", "outer folds", defaults.FOLDS, metavar="N", type=Number(int, 2, 100))
    add("--repeats", "repeats of them", defaults.REPEATS, metavar="N", type=Number(int, 1, 100))
    add("--inner-folds", "inner folds", defaults.INNER_FOLDS, metavar="N", type=Number(int, 2, 100))
    add(
        "--grid",
        "a scikit-learn param_grid in JSON, for every training set or one; for the SVMs",
        metavar="[TRAIN=]FILE",
        nargs="+",
    )
    add("--seed", "seeds every draw", defaults.SEED, metavar="N", type=Number(int, 0, 2**32 - 1))
    add(
        "--permutations",
        "refit on this many permuted labels, to test each parcel within its sample",
        metavar="N",
        type=Number(int, 0, 100_000),
    )
    add(
        "--leave-one-sample-out",
        "leave out each sample in turn for every model, not just ridge",
        action="store_true",
    )
    add(
        "--design",
        "how people are split",
        "cross-sample, but holdout for gray matter with one training sample",
        choices=defaults.DESIGNS,
    )
    add(
        "--holdout",
        "the share held out in the holdout design",
        defaults.HOLDOUT,
        metavar="FRACTION",
        type=Number(float, 0.01, 0.9),
    )
    add(
        "--search-steps",
        "steps of the gray-matter model's Bayesian search",
        defaults.SEARCH_STEPS,
        metavar="N",
        type=Number(int, 1, 1000),
    )
    add(
        "--save-training-data",
        "also save the models that hold their training people (RBF), in private/",
        action="store_true",
    )
    add("--apply", "predict with this saved model instead of training", metavar="MODEL")
    add("--dask-scheduler", "train on this Dask cluster", metavar="ADDRESS")

"""`parcelwise-demo`: simulate a small study and run both levels on it."""

import logging
import shlex
from pathlib import Path

from bids_app.cli.arguments import Parser
from bids_app.cli.console import run_command
from bids_app.cli.main import run
from bids_app.defaults import ANALYSIS, FEATURES
from bids_app.registry import FEATURE_KINDS, resolve

logger = logging.getLogger(__name__)

PEOPLE_WITH_PAGES = ("0001", "0002", "0003")


def build_parser() -> Parser:
    parser = Parser(
        prog="parcelwise-demo",
        description="Simulate a small multi-site study, run both levels on it, and print the "
        "path of the report. It needs no data and no network.",
    )
    parser.add_argument(
        "output_dir",
        metavar="OUTPUT_DIR",
        type=Path,
        help="gets the folders simulated-FEATURES (the input) and results-FEATURES",
    )
    parser.add_argument(
        "--features",
        choices=["connectome", "gray-matter"],
        default=FEATURES,
        help="simulate fMRIPrep's resting-state runs (the default) or CAT12's maps",
    )
    return parser


def run_demo(output_dir: Path, features: str = FEATURES) -> Path:
    """Simulate, run both levels as the command would, and return the report's path."""
    study = output_dir.absolute() / f"simulated-{features}"
    results = output_dir.absolute() / f"results-{features}"
    logger.info("Simulating a study in %s. No real person is in it.", study)
    from bids_app.simulation.brain import PLANTED

    demo = resolve(resolve(FEATURE_KINDS[features]).demo)(study)
    # These scans are so small that workers would take longer to start than to read them.
    participant = ("participant", *demo.participant, "--nprocs", "1")
    for level, *options in (
        (*participant, "--participant-label", *PEOPLE_WITH_PAGES),
        (*participant, "--skip-reports"),
        ("group", *demo.group),
    ):
        argv = [str(study), str(results), level, "--features", features, *options]
        logger.info("\n$ parcelwise %s", shlex.join(argv))
        run(argv)
    logger.info("\nThe simulated sex effect was planted in %s.", ", ".join(PLANTED))
    return results / "group" / ANALYSIS / "report.html"


def main(argv: list[str] | None = None) -> None:
    options = build_parser().parse_args(argv)
    run_command(lambda: print(run_demo(options.output_dir, options.features)))

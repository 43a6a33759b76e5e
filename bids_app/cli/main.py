"""The `parcelwise` command. Nothing heavy is imported until the arguments are parsed."""

import sys

from bids_app.cli.parser import build_parser


def main() -> None:
    argv = sys.argv[1:]
    build_parser().parse_args(argv)
    from bids_app.cli.console import run_command

    run_command(lambda: run(argv))


def run(argv: list[str]) -> None:
    """Run one level as the command would, but raise `InputError` rather than exit."""
    from bids_app.cli.console import place_caches
    from bids_app.cli.options import group_settings, participant_settings, read_options

    options = read_options(argv)
    place_caches(options.work_dir)
    if options.analysis_level == "participant":
        from bids_app.workflows.participant.run import run_participant

        run_participant(participant_settings(options))
    else:
        from bids_app.cli.results import print_results
        from bids_app.workflows.group import run_group

        run_group(group_settings(options), print_results)

"""What our nipype interfaces have in common."""

import io
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from nipype.interfaces.base import Directory, SimpleInterface, TraitedSpec, traits
from threadpoolctl import ThreadpoolController

from bids_app.formats.files import atomic, together
from bids_app.workflows.participant.ledger import Entry

WRITE_NODE = "write"  # the name of each workflow's last step
FAILURE_FILE = "failure.pickle"

_thread_pools = cache(ThreadpoolController)


class Step(SimpleInterface):
    """An interface that runs on one thread, so that every machine sums in the same order."""

    def compute(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the outputs, from the inputs that are set. Those that name files are paths."""
        raise NotImplementedError

    def _run_interface(self, runtime: Any) -> Any:
        given = {
            name: Path(runtime.prevcwd, value) if name.endswith(("_file", "_dir")) else value
            for name, value in self.inputs.get_traitsfree().items()
        }
        try:
            with _thread_pools().limit(limits=1):
                self._results = self.compute(given)
        except BaseException as error:
            # A node's error reaches the main process only as a traceback, so it is also left here.
            if Path("_node.pklz").exists():
                with suppress(Exception), atomic(Path(FAILURE_FILE)) as partial:
                    partial.write_bytes(pickle.dumps(error))
            raise
        return runtime


class WriterInputs(TraitedSpec):
    output_dir = Directory(desc="a derivatives folder; by default, the node's own")
    entry = traits.Instance(Entry, nohash=True, desc="the command's record of this result")


class Writer(Step):
    """A step whose files replace earlier ones only once all of them are whole."""

    _always_run = True

    @staticmethod
    def publishing(given: dict[str, Any], result: Path) -> Any:
        return given["entry"].publishing() if given.get("entry") else together(result)

    @staticmethod
    def provenance(given: dict[str, Any]) -> dict[str, Any]:
        return given["entry"].provenance() if given.get("entry") else {}


def saved(name: str, values: np.ndarray) -> Path:
    """Save an array in the node's folder."""
    content = io.BytesIO()  # on a full disk, NumPy's own writing names neither file nor cause
    np.save(content, values)
    with atomic(path := Path.cwd() / f"{name}.npy") as partial:
        partial.write_bytes(content.getbuffer())
    return path


def same_names(*fields: str) -> list[tuple[str, str]]:
    """Connect outputs to the inputs of their own names."""
    return [(field, field) for field in fields]

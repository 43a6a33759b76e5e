"""Getting the published files of the default atlas, each checked against its checksum."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pooch
from platformdirs import user_cache_path

from bids_app.errors import ExitCode, InputError, MissingInput

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Published:
    """A file, by its query for TemplateFlow or else by its address."""

    option: str  # of `parcelwise-atlas`, to give a local copy instead
    md5: str
    query: Mapping[str, Any] | None = None
    url: str = ""


class Downloads:
    """Files go to `scratch` alone, as TemplateFlow's client takes a cut file for a whole one."""

    def __init__(self, scratch: Path, *, offline: bool) -> None:
        self.scratch, self._offline = scratch, offline
        self._addresses: dict[Path, str] = {}  # of what has been downloaded

    @cached_property
    def templateflow(self) -> Any:
        home = self.scratch / "templateflow"
        # Its import fills TEMPLATEFLOW_HOME with stubs, and fails if that is read-only.
        earlier = os.environ.copy()
        os.environ.update(TEMPLATEFLOW_HOME=str(home), TEMPLATEFLOW_USE_DATALAD="off")
        try:
            from templateflow import TemplateFlowClient

            return TemplateFlowClient(home, timeout=TIMEOUT_SECONDS)
        finally:
            os.environ.clear()
            os.environ.update(earlier)

    def get(self, file: Published) -> Path:
        """Return the copy in TEMPLATEFLOW_HOME if it is whole, or else download the file."""
        if file.query is None:
            path, url = self.scratch / Path(file.url).name, file.url
            fetch = partial(pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS), url, path, None)
        else:
            (path,), config = self.templateflow.ls(**file.query), self.templateflow.cache.config
            name = path.relative_to(config.root)
            if cached := _cached_copy(name, file):
                return cached
            url, fetch = f"{config.s3_root}/{name}", partial(self.templateflow.get, **file.query)
        remedy = f"fetch it another way and give it with {file.option} FILE."
        if self._offline:
            raise MissingInput(
                f"{url} is needed, and --offline forbids downloading it. So {remedy}"
            )
        if file.query is None:  # TemplateFlow's client says so itself
            logger.info("Downloading %s", url)
        try:
            fetch()
            if (found := md5(path)) != file.md5:
                raise RuntimeError(f"its MD5 checksum is {found}, not {file.md5}")
        except (OSError, RuntimeError) as error:
            message = f"{url} could not be downloaded: {error}. Try again, or {remedy}"
            raise InputError(message, ExitCode.IO) from error
        self._addresses[path] = url
        return path

    def describe(self, path: Path) -> dict[str, str]:
        """Say which file this is, and where it came from if it was downloaded."""
        address = {"URL": self._addresses[path]} if path in self._addresses else {}
        return {"File": path.name, "MD5": md5(path), **address}


def md5(path: Path) -> str:
    return pooch.file_hash(str(path), "md5")


def _cached_copy(name: Path, file: Published) -> Path | None:
    path = Path(os.environ.get("TEMPLATEFLOW_HOME") or user_cache_path("templateflow")) / name
    if not (path.is_file() and path.stat().st_size):  # the client's stubs are empty
        return None
    if md5(path) == file.md5:
        return path
    logger.warning("%s is cut or changed, by its checksum, so it is not used.", path)
    return None

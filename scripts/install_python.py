"""Install conda-forge's Python for the image: install_python.py VERSION FOLDER."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(version: str, folder: str) -> None:
    specs = [f"python={version}", "python-gil"]  # conda-forge also has a free-threaded build
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


asyncio.run(main(*sys.argv[1:]))

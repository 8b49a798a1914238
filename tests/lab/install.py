"""Installs one conda-forge package: python -I install.py SPEC PREFIX.

It is a process of its own, so that rattler's threads and memory end with the download.
"""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(spec: str, prefix: str) -> None:
    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(main(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(str(error))

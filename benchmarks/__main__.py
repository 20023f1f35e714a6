"""`python -m benchmarks [WORKLOAD ...]` prints a Markdown table."""

import argparse
import asyncio
import os

from benchmarks import (
    catching_up,
    chat,
    controls,
    delegation,
    features,
    finding,
    long_inputs,
    scaling,
    snapshots,
    stalls,
)
from tests.harness import open_world, postgres

_MODULES = (
    catching_up,
    chat,
    controls,
    delegation,
    features,
    finding,
    long_inputs,
    scaling,
    snapshots,
    stalls,
)
WORKLOADS = {workload.__name__: workload for module in _MODULES for workload in module.WORKLOADS}


async def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--postgres", action="store_true", help="keep the store on a PostgreSQL server")
    arguments = parser.parse_args()
    if arguments.postgres:
        os.environ[postgres.CHOSEN] = "1"
    names = arguments.workloads or WORKLOADS
    if unknown := set(names) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(unknown)}")
    print("| Figure | Value |\n|---|---:|")
    for name in names:
        async with open_world() as world:
            async for figure, value in WORKLOADS[name](world):
                print(f"| {figure} | {value} |", flush=True)


asyncio.run(main())

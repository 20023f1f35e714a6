"""`python -m benchmarks [WORKLOAD ...]` prints a Markdown table."""

import argparse
import asyncio

from benchmarks import chat, controls, delegation
from tests.harness import open_world

WORKLOADS = {
    workload.__name__: workload for module in (chat, controls, delegation) for workload in module.WORKLOADS
}


async def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    names = parser.parse_args().workloads or WORKLOADS
    if unknown := set(names) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(unknown)}")
    print("| Figure | Value |\n|---|---:|")
    for name in names:
        async with open_world() as world:
            async for figure, value in WORKLOADS[name](world):
                print(f"| {figure} | {value} |", flush=True)


asyncio.run(main())

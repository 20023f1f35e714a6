"""Fuzzes the parsers: `python -m tests.fuzzing [TARGET...] [--seconds N | --runs N] [--seed N]`."""

import os
import sys
from argparse import ArgumentParser

import atheris

with atheris.instrument_imports(include=["bot"]):
    from tests.fuzzing import incoming, outgoing

TARGETS = outgoing.TARGETS | incoming.TARGETS


def main():
    parser = ArgumentParser(prog="python -m tests.fuzzing")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)} (default: all)")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=int, default=30, help="for each target (default: 30)")
    length.add_argument("--runs", type=int, help="executions of each target")
    parser.add_argument("--seed", type=int, default=0, help="0 picks one")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - TARGETS.keys():
        parser.error(f"there is no target {', '.join(unknown)}")
    failed = [name for name in arguments.targets or TARGETS if not passes(name, arguments)]
    sys.exit(f"Findings in: {', '.join(failed)}" if failed else 0)


def passes(name, arguments):
    """libFuzzer ends the process that it runs in, so each target gets its own."""
    print(f"{name}:", flush=True)
    if not (child := os.fork()):
        length = f"-runs={arguments.runs}" if arguments.runs else f"-max_total_time={arguments.seconds}"
        options = [length, f"-seed={arguments.seed}", "-max_len=48", "-len_control=0", "-timeout=60"]
        quiet = ["-verbosity=0", "-print_final_stats=1", f"-exact_artifact_path={os.devnull}"]
        atheris.Setup([name, *options, *quiet], TARGETS[name].try_on)
        atheris.Fuzz()
    return os.waitpid(child, 0)[1] == 0


main()

"""Chooses where the turn runs, and prints how it went."""

import json
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from types import ModuleType

from bot.cli.agent import flags, remote
from bot.cli.agent.remote import Json, NoAnswer
from bot.cli.printing import harmless, plain
from bot.cli.signals import SIGNALS, interrupt
from bot.config.locations import state_folder
from bot.core.errors import Interrupted, UserError


def declare(parser: ArgumentParser) -> None:
    flags.declare(parser)
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    for number in SIGNALS:
        signal.signal(number, interrupt)
    with redirect_stdout(sys.stderr):  # a plugin may print
        report = _turn(arguments, flags.request_from(arguments))
    if arguments.json:
        print(json.dumps(report))
    else:
        print_report(report)
    sys.stdout.flush()
    delivered = report.get("deliveryStatus", {}).get("succeeded", True) is True
    # All is closed and stored. Taking the modules apart would add a tenth to an embedded turn.
    os._exit(0 if report["status"] == "ok" and delivered else 1)


def _turn(arguments: Namespace, request: Json) -> Json:
    no_answer = None
    if not (arguments.local or arguments.cwd):
        try:
            return remote.run_turn(state_folder(os.environ), request, _show_progress)
        except NoAnswer as silence:
            if arguments.no_fallback and not silence.was_asked:
                raise UserError("No gateway is running. Start one, or leave out --no-fallback.") from None
            no_answer = silence
            if arguments.no_wait and not arguments.no_fallback:
                print("No gateway answers, so this waits for sub-agents despite --no-wait.", file=sys.stderr)
            # Signals wait until the turn has been taken back, or it would outlive this command.
            signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        except Interrupted:
            if not remote.abort(state_folder(os.environ), request["run_id"]):
                _embedded().abort_in_store(arguments, request["run_id"])
            raise
    report: Json = _embedded().run_turn(arguments, request, _show_progress, no_answer)
    return report


def _embedded() -> ModuleType:
    from bot.cli.agent import embedded

    return embedded


def _show_progress(line: Json) -> None:
    if "tools" in line:
        print(f"Using {', '.join(line['tools'])}", file=sys.stderr)
    elif "waiting" in line:
        print(plain(line["waiting"]), file=sys.stderr)


def print_report(report: Json) -> None:
    for payload in report.get("payloads", ()):
        files = (f"MEDIA:{path}" for path in payload.get("mediaUrls", ()))
        text = "\n".join(filter(None, [payload["text"], *files]))
        print(harmless(text) if sys.stdout.isatty() else text)
    remarks = list(report.get("meta", {}).get("notices", ()))
    delivery = report.get("deliveryStatus", {})
    if report["status"] == "in_flight":
        remarks.append(f"The run {report['runId']} is still in flight. Ask again later for its result.")
    elif "error" in report:
        remarks.append(report["error"]["message"])
    elif delivery.get("error"):
        how = "only partly" if delivery["status"] == "partial_failed" else "not"
        remarks.append(f"The reply was {how} delivered: {delivery.get('errorMessage') or delivery['reason']}")
    for remark in remarks:
        print(" ".join(plain(remark).split()), file=sys.stderr)

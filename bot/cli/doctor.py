"""`threadwright doctor`. It takes no lock and opens no Discord session, so it can run beside the bot."""

import json
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("--fix", action="store_true", help="make files private, and mend stuck records")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    import asyncio
    from dataclasses import asdict

    from bot.cli.checks.everything import check_everything
    from bot.cli.checks.finding import Finding, show
    from bot.cli.main import BAD_CONFIG, FAILED
    from bot.gateway.logs import start_logging

    async def examine() -> list[Finding]:
        findings = []
        async for finding in check_everything(getattr(arguments, "config", None), fix=arguments.fix):
            findings.append(finding)
            if not arguments.json:
                show(finding)
        return findings

    start_logging("silent", str)
    with redirect_stdout(sys.stderr if arguments.json else sys.stdout):  # a plugin may print
        findings = asyncio.run(examine())
    failed = dict.fromkeys(finding.check for finding in findings if finding.status == "error")
    if arguments.json:
        print(json.dumps({"ok": not failed, "findings": list(map(asdict, findings))}))
    if failed:
        print(f"These checks failed: {', '.join(failed)}.", file=sys.stderr)
        sys.exit(BAD_CONFIG if "config" in failed else FAILED)

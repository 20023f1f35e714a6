"""What the README and the manual show can be copied, typed and clicked."""

import re
import shlex
from pathlib import Path

import json5
from markdown_it import MarkdownIt

from bot.cli.chat.conversation import DECISIONS
from bot.cli.main import command_line
from bot.commands.catalogue import COMMANDS, GROUPS
from bot.config.loading import config_from
from bot.core.errors import ConfigError, WrongUsage

ROOT = Path(__file__).parents[2]
PAGES = {
    page: MarkdownIt().enable("table").parse(page.read_text())
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
NOT_COMMANDS = {"/etc", "/healthz", "/metrics", "/proc", "/sse", "/state", "/tmp"}
ONLY_IN_A_TERMINAL = {"exit", "result", "retry", "continue", "resume", "forget", *DECISIONS}


def inline(kind):
    for page, tokens in PAGES.items():
        children = (child for token in tokens for child in token.children or ())
        yield from ((page, child) for child in children if child.type == kind)


def blocks(*languages):
    for page, tokens in PAGES.items():
        yield from ((page, it.content) for it in tokens if it.type == "fence" and it.info in languages)


def lines_of_code(*languages):
    yield from ((page, token.content) for page, token in inline("code_inline"))
    for page, block in blocks(*languages):
        yield from ((page, line) for line in block.replace("\\\n", " ").splitlines())


def faults(examples, fault_of):
    examples = list(examples)
    assert examples
    return [f"{page.name}: {it}: {fault}" for page, it in examples if (fault := fault_of(page, it))]


def test_every_json5_block_loads_without_a_warning(tmp_path):
    (tmp_path / "secrets.json").write_text('{"openai": {"key": "from-a-file"}}')

    def fault_of(page, block):
        is_whole = re.match(r"(\s*//.*\n)*\s*\{", block)
        document = json5.loads(block if is_whole else f"{{{block}}}")
        if "id" in document:
            document = {"agents": {"list": [document]}}
        names = ["ANTHROPIC_API_KEY", *re.findall(r"\$\{(\w+)\}", block)]
        environ = {"HOME": str(tmp_path), **dict.fromkeys(names, "a-value")}
        try:
            file = tmp_path / "config.json5"
            return config_from(document, state_dir=tmp_path / "state", file=file, environ=environ).warnings
        except ConfigError as error:
            return error

    assert faults(blocks("json5"), fault_of) == []


def test_every_command_line_parses(capsys):
    parser = command_line()
    invocation = re.compile(
        r"(?:^|[|(] ?|&& |uv run |timeout [-\w ]*|exec \w+ )threadwright( [^|]*)?(?:$|\|)"
    )
    in_prose = {token.content for _, token in inline("code_inline")}

    def fault_of(page, line):
        words = shlex.split(invocation.search(line)[1] or "", comments=True)
        try:
            parser.parse_args([re.sub(r"^N$", "1", word.strip("[])")) for word in words])
        except SystemExit:  # --help or --version
            return None
        except WrongUsage as error:  # a sentence may name a command without all that it needs
            return None if line in in_prose and "required" in str(error) else error

    lines = (it for it in lines_of_code("sh") if invocation.search(it[1]))
    assert faults(lines, fault_of) == []


def test_every_chat_command_exists():
    def fault_of(page, line):
        name, action = re.match(r"/([a-z-]+) ?([a-z-]*)", line).groups()
        if name in GROUPS and action:
            name = f"{name} {action}"
        return name not in {*COMMANDS, *GROUPS, *ONLY_IN_A_TERMINAL} and "no such command"

    typed = (it for it in lines_of_code("text") if re.match(r"/[a-z-]+( |$)", it[1]))
    assert faults((it for it in typed if it[1] not in NOT_COMMANDS), fault_of) == []


def test_every_relative_link_leads_to_its_file_and_heading():
    def anchors(page):
        tokens = PAGES.get(page) or MarkdownIt().parse(page.read_text())
        titles = (tokens[n + 1].content for n, token in enumerate(tokens) if token.type == "heading_open")
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    def fault_of(page, link):
        name, _, anchor = link.partition("#")
        if not (target := (page.parent / name).resolve() if name else page).exists():
            return "no such file"
        return anchor and anchor not in anchors(target) and "no such heading"

    links = [(page, token.attrs["href"]) for page, token in inline("link_open")]
    links += [(page, token.attrs["src"]) for page, token in inline("image")]
    assert faults((it for it in links if ":" not in it[1]), fault_of) == []

"""The product as a stranger gets it, with nothing of the checkout in reach."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from aiohttp import web
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.harness import call, say, spawn, together
from tests.harness.bot_process import PROJECT_ROOT, START_PATIENCE
from tests.harness.loopback import serve
from tests.tools.test_files import pdf

pytestmark = pytest.mark.real_programs

PACKAGES = ("bot", "cogs", "storage")
PYPROJECT = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())
UV = os.environ.get("UV", "uv")
NEWER_PYTHON = os.environ.get("NEWER_PYTHON") or sys.executable  # .ci/run sets it


def run(*command, cwd, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    environment.pop("PYTHONPATH", None)
    ended = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def sources():
    return run("git", "ls-files", "--cached", "--others", "--exclude-standard", *PACKAGES, cwd=PROJECT_ROOT)


async def test_a_wheel_holds_the_source_and_no_more_and_does_the_job(world, tmp_path):
    run(UV, "build", "--out-dir", tmp_path, PROJECT_ROOT, cwd=tmp_path)  # by way of the sdist
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = {re.sub(r".*\.dist-info/", "", name) for name in archive.namelist()}
    metadata = {"METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"}
    assert held == {*sources().splitlines(), *metadata}

    run(UV, "venv", "--python", sys.executable, folder := tmp_path / "my venv", cwd=tmp_path)
    run(UV, "pip", "install", "--python", folder, wheel, cwd=tmp_path)
    wheel.unlink()
    await does_the_job(world, folder)

    refusal = await world.bot.run("agent", "--agent", "main", "-m", "Hi", "--deliver", "--channel", "hook")
    [hint] = re.findall("install it with `\\S*uv (.+?)`", refusal.stderr)
    run("sh", "-c", f'"$0" {hint}', UV, cwd=tmp_path)
    run(folder / "bin" / "python", "-c", "import apprise", cwd=tmp_path)


async def test_a_git_url_does_the_job(world, tmp_path):
    folders = {"UV_TOOL_DIR": tmp_path / "tools", "UV_TOOL_BIN_DIR": tmp_path / "bin"}
    url = f"git+{PROJECT_ROOT.as_uri()}"
    run(UV, "tool", "install", "--python", NEWER_PYTHON, url, cwd=tmp_path, **folders)
    await does_the_job(world, tmp_path / "tools" / "threadwright")


async def does_the_job(world, folder):
    bot = world.bot
    assert run(folder / "bin" / "threadwright", "--version", cwd=bot.home).startswith("threadwright ")
    del bot.env["PYTHONPATH"]
    bot.env["PATH"] = os.pathsep.join(
        it for it in os.get_exec_path() if not Path(it).is_relative_to(PROJECT_ROOT)
    )
    bot.wrapper = ["sh", "-c", 'shift; exec "$0" "$@"', folder / "bin" / "python"]  # in place of ours
    bot.workspace.mkdir()
    (bot.workspace / "fares.pdf").write_bytes(pdf(b"(Fare 120) Tj"))

    async def timetable(_):
        return web.Response(text="<h1>Timetable</h1>", content_type="text/html")

    (site := web.Application()).router.add_get("/", timetable)
    async with serve(site) as url:
        tools = together(
            call("read", {"path": "fares.pdf"}),
            call("web_fetch", {"url": url}),
            call("exec", {"command": "echo Seats $((6 * 7))"}),
        )
        world.model.script("Plan the trip", spawn("Find flights"), say("Started."))
        world.model.script("Find flights", tools, say("Two flights found"))
        await bot.start(
            {
                "tools": {"web": {"fetch": {"allowPrivateNetwork": True}}},
                "channels": {"hook": {"url": url.replace("http", "json", 1)}},
            }
        )
        world.discord.mention("Plan the trip")
        await world.discord.wait_for_post("Relayed: Two flights found", within=START_PATIENCE)

    fares, page, seats = (await world.model.wait_for("Find flights", 1)).tool_results
    assert "Fare 120" in fares
    assert "# Timetable" in page
    assert "Seats 42" in seats
    assert await bot.stop() == 0


def test_every_library_has_a_range_that_holds_its_tested_version():
    constraints = map(Requirement, PYPROJECT["tool"]["uv"]["constraint-dependencies"])
    tested = {it.name: str(it.specifier).removeprefix("==") for it in constraints}
    for library in declared_libraries():
        assert "==" not in str(library.specifier), library
        assert tested[library.name] in library.specifier, library


def test_a_clone_gets_the_tested_versions_and_pytest_but_no_linter(tmp_path):
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT_ROOT / name, tmp_path)
    exported = run(UV, "export", "--python", sys.executable, "--no-hashes", cwd=tmp_path)
    versions = dict(re.findall(r"^([\w-]+)==(\S+)", exported, re.MULTILINE))
    assert "pytest" in versions
    assert versions.keys().isdisjoint({"import-linter", "mypy", "ruff"})
    for it in map(Requirement, PYPROJECT["tool"]["uv"]["constraint-dependencies"]):
        assert it.name not in versions or versions[it.name] in it.specifier


def test_every_library_that_is_imported_is_declared():
    declared = {canonicalize_name(it.name) for it in declared_libraries()}
    imported = {
        name.partition(".")[0]
        for file in sources().splitlines()
        if file.endswith(".py")
        for node in ast.walk(ast.parse((PROJECT_ROOT / file).read_text()))
        for name in _imported_by(node)
    }
    providers = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {*PACKAGES}
    for library in libraries:
        assert declared & {*map(canonicalize_name, providers.get(library, [library]))}, library


def declared_libraries():
    project = PYPROJECT["project"]
    groups = (project["dependencies"], *project["optional-dependencies"].values())
    return [Requirement(it) for group in groups for it in group]


def _imported_by(node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []

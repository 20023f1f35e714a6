"""The JSONL files follow the store, whatever has happened to them."""

import json

import pytest

from bot.runtime.copier import TranscriptCopier
from storage import transcript_files, transcripts
from storage.store import Store
from tests.harness import eventually
from tests.harness.postgres import store_in


class Diary:
    def __init__(self, store, transcript_id):
        self.store, self.id = store, transcript_id
        self.copier = TranscriptCopier(store)
        self.path = store.state_dir / "agents/main/sessions" / f"{transcript_id}.jsonl"

    async def add(self, *entries):
        await self.store.write(
            transcripts.append, self.id, [json.dumps(it, ensure_ascii=False) for it in entries]
        )

    def copied(self, path=None):
        return [json.loads(line)["entry"] for line in (path or self.path).read_bytes().splitlines()]


@pytest.fixture
async def diary(tmp_path):
    async with Store(store_in(tmp_path), "tests") as store:
        diary = Diary(store, await store.write(transcripts.create, "agent:main:main", "main"))
        await diary.add("één", "two\nlines")
        await diary.copier.copy()
        yield diary


async def test_the_file_is_private_and_follows_by_itself(diary):
    diary.copier.start()
    await diary.add("three")
    await eventually(lambda: diary.path.read_text().endswith('"three"}\n'))
    await diary.add("four")
    await diary.copier.close()

    assert diary.copied() == ["één", "two\nlines", "three", "four"]
    assert diary.path.stat().st_mode & 0o777 == 0o600
    assert not await diary.store.read(transcript_files.stale)


@pytest.mark.parametrize(
    "harm",
    [
        pytest.param(lambda path: path.unlink(), id="deleted"),
        pytest.param(lambda path: path.write_bytes(path.read_bytes()[:-9]), id="truncated"),
        pytest.param(lambda path: path.write_bytes(path.read_bytes() + b'{"at":17'), id="cut mid-write"),
    ],
)
async def test_a_harmed_file_is_mended_by_the_next_copy(diary, harm):
    harm(diary.path)
    await diary.add("three")
    await diary.copier.copy()

    assert diary.copied() == ["één", "two\nlines", "three"]


async def test_a_copy_that_was_written_but_never_noted_doubles_nothing(diary):
    await diary.add("three")
    await diary.store.write(transcripts.archive, diary.id)
    (stale,) = await diary.store.read(transcript_files.stale)
    await diary.store.read(transcript_files.write, diary.store.state_dir, stale)
    await diary.copier.copy()

    (archived,) = diary.path.parent.iterdir()
    assert diary.copied(archived) == ["één", "two\nlines", "three"]


async def test_archiving_renames_the_file_and_restoring_names_it_back(diary):
    await diary.store.write(transcripts.archive, diary.id)
    await diary.copier.copy()
    (archived,) = diary.path.parent.iterdir()
    assert archived.name.startswith(f"{diary.path.name}.deleted.")

    await diary.store.write(transcripts.restore, diary.id)
    await diary.add("three")
    await diary.copier.copy()

    assert list(diary.path.parent.iterdir()) == [diary.path]
    assert diary.copied() == ["één", "two\nlines", "three"]


async def test_a_file_that_cannot_be_written_holds_up_no_other_and_catches_up(diary):
    other = Diary(diary.store, await diary.store.write(transcripts.create, "agent:main:other", "main"))
    other.path.mkdir()
    await other.add("one")
    await diary.add("three")

    assert not await diary.copier.copy()
    assert diary.copied()[-1] == "three"
    other.path.rmdir()
    assert await diary.copier.copy()
    assert other.copied() == ["one"]

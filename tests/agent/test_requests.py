"""The request builder, and the choice of what to summarise."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.agent.compaction import count_old
from bot.agent.history import History
from bot.agent.requests import NO_RESULT, Prompt, build_request, cut_middle, size_of, tokens_in
from bot.core.entries import Input, Reasoning, Reply, ToolCall, ToolResult
from bot.models.catalogue import Model
from bot.models.interface import ToolSpec

MODEL = Model("home/a", "home", "a", context_window=8000, max_tokens=1000, binds_reasoning=True)
PROMPT = Prompt("Be brief.")
ROOM = 1000

texts = st.sampled_from(["", " \n", "Hello", "x" * 600, "羊" * 3000])
ids = st.sampled_from("abc")
calls = st.lists(ids, unique=True).map(lambda chosen: tuple(ToolCall(it, "look", "{") for it in chosen))
histories = st.lists(
    st.builds(Input, texts)
    | st.builds(Reply, texts, calls)
    | st.builds(ToolResult, ids, st.just("look"), texts),
    max_size=12,
)
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def sent(entries, prompt=PROMPT, model=MODEL):
    return list(build_request(prompt, entries, model, ROOM).entries)


@seeded
@given(histories)
def test_any_history_gives_a_valid_request(entries):
    unanswered = []
    for entry in sent(entries):
        if isinstance(entry, ToolResult):
            assert entry.call_id == unanswered.pop(0)
        else:
            assert not unanswered
            unanswered = [call.id for call in getattr(entry, "calls", ())]
        assert getattr(entry, "calls", ()) or entry.text.strip()
        assert isinstance(entry, Reply) or tokens_in(entry.text) < ROOM
    assert not unanswered


@seeded
@given(histories)
def test_what_is_kept_begins_a_step_and_leaves_room(entries):
    history = History("", 0, entries)
    count, unseen = count_old(history, ROOM), history.first_unseen()
    assert count <= unseen
    assert count == unseen or not isinstance(entries[count], ToolResult)
    assert count == unseen or sum(size_of(entry, ROOM) for entry in entries[count:]) <= ROOM // 4


def test_results_that_are_too_much_together_share_the_room_and_short_ones_stay_whole():
    calls = tuple(ToolCall(str(n), "look", "{}") for n in range(6))
    results = [ToolResult(call.id, "look", "x" * (1200 if n else 30)) for n, call in enumerate(calls)]
    question, _, short, *long = request = sent([Input("Why? " * 60), Reply("", calls), *results])

    assert (question.text, short.text) == ("Why? " * 60, f"<data>\n{'x' * 30}\n</data>")
    assert all("cut to fit" in result.text for result in long)
    assert ROOM * 0.8 < sum(size_of(entry, ROOM) for entry in request) <= ROOM


def test_parallel_calls_keep_their_results_wherever_the_history_is_trimmed():
    step = [
        Reply("", (ToolCall("a", "look", "{}"), ToolCall("b", "look", "{}"))),
        ToolResult("b", "look", "B" * 150),
        ToolResult("a", "look", "A" * 150),
    ]
    entries = [Input("Go"), *step * 5]
    for room in range(600, 3000, 50):
        kept = sent(entries[count_old(History("", 0, entries), room) :])
        assert [entry.text.removeprefix("<data>\n")[:1] for entry in kept[-2:]] == ["A", "B"]
        assert not any(NO_RESULT in entry.text for entry in kept)


def test_unanswered_input_is_never_summarised():
    entries = [Input("Old"), Reply("Answer"), Input("x" * 600), Input("y" * 6000)]
    assert count_old(History("", 0, entries), ROOM) == 2


def test_a_cut_keeps_both_ends_and_its_size_in_any_script():
    cut = cut_middle("羊" * 3000 + "x" * 90_000 + "山" * 3000, 300)
    assert (cut[0], cut[-1]) == ("羊", "山")
    assert "cut to fit" in cut
    assert tokens_in(cut) < 320


def test_reasoning_goes_back_only_to_its_model_after_the_same_prefix():
    question = Input("Why?")
    reasoning = Reasoning("thoughts", build_request(PROMPT, [question], MODEL, ROOM).fingerprint)
    reply = Reply("Because.", reasoning=reasoning, model=MODEL.ref)

    assert sent([question, reply])[1].reasoning == reasoning
    for changed in (
        sent([Input("Summary"), reply]),
        sent([question, reply], prompt=Prompt("Be long.")),
        sent([question, reply], prompt=replace(PROMPT, tools=[ToolSpec("look", "", {})])),
        sent([question, reply], model=replace(MODEL, ref="home/b")),
    ):
        assert changed[1] == replace(reply, reasoning=None)

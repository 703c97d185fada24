import asyncio
import os
import signal
import threading

import pytest

from notebook_agent import Agent, ScriptedModel, SettingError, TurnError, Usage, call, current_call, tool
from notebook_agent.plugins.fanout import fan_out
from notebook_agent.session.entries import Reply, Result
from tests.support.agents import PATIENCE, Gate, Scripted
from tests.support.family import asked, by_prompt

PROMPTS = list("012345")


def test_answers_are_not_reused_under_other_instructions():
    with Agent(ScriptedModel(lambda request: "ok")) as agent:
        assert [fan_out(agent, ["a"])[0].reused for _ in range(2)] == [False, True]
        agent.inject("Answer in French.", pinned=True)
        assert [fan_out(agent, ["a"])[0].reused for _ in range(2)] == [False, True]
        agent.use(lambda scope: scope.prompt("Use metres."), "units")
        assert not fan_out(agent, ["a"])[0].reused


def test_an_item_is_asked_again_only_if_what_it_read_has_changed():
    prices, requests = {"tea": 4, "cake": 6}, []

    @tool(read_only=True)
    def price(item: str) -> int:
        """Look up a price."""
        return prices[item]

    def answer(request):
        requests.append(request)
        first, last = request.messages[0].text, request.messages[-1].text
        return call("price", item=first) if last == first else last

    with Agent(ScriptedModel(answer), [price]) as agent:
        fan_out(agent, prices)
        for expected in ([("4", True), ("7", False)], [("4", True), ("7", True)]):
            prices["cake"] = 7
            assert [(one.answer, one.reused) for one in fan_out(agent, prices)] == expected
    assert len(requests) == 5


def test_an_item_whose_effect_changed_what_it_read_is_not_done_twice():
    paid = []

    @tool(read_only=True)
    def balance() -> int:
        """Count the payments."""
        return len(paid)

    @tool
    def pay() -> None:
        """Pay."""
        paid.append(1)

    with Agent(
        ScriptedModel([call("balance"), call("pay"), "Paid."]), [balance, pay], approval="allow"
    ) as agent:
        assert [fan_out(agent, ["ann"])[0].answer for _ in range(2)] == ["Paid.", "Paid."]
    assert paid == [1]


def test_order_is_kept_and_concurrency_is_bounded():
    active, peaks, last_began = set(), [], asyncio.Event()

    async def answer(request):
        active.add(prompt := request.messages[-1].text)
        peaks.append(len(active))
        if prompt == "5":
            last_began.set()
        await (last_began.wait() if prompt == "0" else asyncio.sleep(0))
        active.remove(prompt)
        return prompt

    batch = fan_out(Scripted(answer), PROMPTS, concurrency=2, result_type=int)
    assert (batch.results, max(peaks)) == ([0, 1, 2, 3, 4, 5], 2)


def test_a_failure_is_its_own_and_a_later_run_does_only_what_is_left(tmp_path):
    def run(ending, **options):
        model = by_prompt(a=["A"], b=[call("save", text="b"), ending])
        with Scripted(model, session=tmp_path / "a.jsonl") as agent:
            return fan_out(agent, ["a", "b", "a"], **options), agent

    batch, _ = run(RuntimeError("down"))
    assert [outcome.stop_reason for outcome in batch] == ["completed", "error", "completed"]
    with pytest.raises(TurnError, match="down"):
        _ = batch.results
    batch, agent = run("B")
    assert (batch.results, [outcome.reused for outcome in batch]) == (["A", "B", "A"], [True, False, True])
    assert (len(agent.requests), agent.effects) == (1, [])
    assert len(asked(run("B", fresh=True)[1].model, "a")) == 2


def test_items_in_flight_share_one_budget():
    model = ScriptedModel(lambda request: Reply(model="m", text="ok", usage=Usage(5, 0, cost=1.0)))
    model.price = lambda usage: 1.0
    batch = fan_out(Scripted(model), PROMPTS, concurrency=6, max_cost=2.5)
    assert [outcome.stop_reason for outcome in batch] == ["completed"] * 2 + ["budget"] * 4
    assert batch.usage.cost == 2


def test_approvals_of_items_come_one_at_a_time_in_the_turn_that_fans_out_and_cancel_reaches_them():
    gate, batches = Gate(), []

    @tool(read_only=True)
    def spread() -> None:
        """Fan out."""
        batches.append(fan_out(agent, ["a", "b", "c"], concurrency=2))
        done.set()

    item, done = [call("slow"), "ok"], threading.Event()
    agent = Scripted(by_prompt(go=[call("spread")], a=item, b=item), [spread, gate.tool()], approval="ask")
    turn = agent.start("go")
    for number in range(2):
        assert agent.asked().title == f"Item {number}: Run slow?"
        agent.approve()
    gate.reached()
    turn.cancel()
    assert done.wait(PATIENCE)
    assert [outcome.stop_reason for outcome in batches[0]] == ["cancelled"] * 3


@pytest.mark.parametrize(
    ("prompts", "options", "fault"),
    [
        ("one", {}, "one string"),
        (["a", ""], {}, "not empty"),
        (["a"], {"concurrency": 0}, "at least 1"),
        (["a"], {"aproval": "allow"}, "no option 'aproval'"),
        (["a"], {"client": "somewhere"}, "not a Dask client"),
    ],
)
def test_bad_input_is_refused_before_any_request(prompts, options, fault):
    with pytest.raises(SettingError, match=fault):
        fan_out(agent := Scripted(), prompts, **options)
    assert not agent.requests


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    import dask

    options = {"host": "127.0.0.1", "scheduler_port": 0, "n_workers": 2, "threads_per_worker": 1}
    # Without an address of its own, the scheduler's health page would take the default port.
    pages = {
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        dask.config.set({"temporary-directory": str(tmp_path_factory.mktemp("dask"))}),
        distributed.LocalCluster(**options, **pages) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def working(function):
    """An agent that calls the function with each prompt, and answers with the result."""

    def answer(request):
        last = request.messages[-1]
        return last.text if isinstance(last, Result) else call("work", prompt=last.text)

    return Agent(ScriptedModel(answer), [tool(function, name="work", read_only=True)])


def test_a_cluster_refuses_a_tool_that_must_not_run_twice(client):
    with pytest.raises(SettingError, match="save is not declared repeatable"):
        fan_out(Scripted(), PROMPTS, client=client)


def test_a_worker_resolves_a_named_model_itself(client, server):
    server.script = ["from the server"]
    with Agent(f"any@{server.url}", context_window=8000) as agent:
        assert fan_out(agent, ["hello"], client=client).results == ["from the server"]


def test_ctrl_c_stops_the_turns_on_the_workers(client, tmp_path):
    for pipe in (began := tmp_path / "began", stopped := tmp_path / "stopped"):
        os.mkfifo(pipe)

    async def work(prompt: str) -> None:
        current_call().on_stop.append(threading.Thread(target=stopped.write_text, args=["yes"]).start)
        began.write_text("yes")
        await asyncio.Event().wait()

    main = threading.get_ident()
    threading.Thread(
        target=lambda: began.read_text() and signal.pthread_kill(main, signal.SIGINT), daemon=True
    ).start()
    with pytest.raises(KeyboardInterrupt):
        print(fan_out(working(work), ["0"], client=client))
    assert stopped.read_text() == "yes"


def test_a_cluster_finishes_every_item_although_a_worker_is_killed_midway(client, tmp_path):
    def work(prompt: str) -> list:
        if prompt == "2" and not (tmp_path / "killed").exists():
            (tmp_path / "killed").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return [int(prompt), os.getpid()]

    agent = working(work)
    batch = fan_out(agent, PROMPTS, client=client, result_type=tuple[int, int])
    numbers, processes = zip(*batch.results, strict=True)
    assert numbers == (0, 1, 2, 3, 4, 5) and os.getpid() not in processes
    assert processes[2] != int((tmp_path / "killed").read_text())
    assert batch.usage.total == sum(outcome.usage.total for outcome in batch) > 0
    assert all(
        outcome.reused for outcome in fan_out(agent, PROMPTS, client=client, result_type=tuple[int, int])
    )


def test_items_do_not_fail_for_budget_that_is_only_reserved():
    async def answer(request):
        await asyncio.sleep(0.05)
        return "ok"

    with Agent(ScriptedModel(answer)) as agent:
        batch = fan_out(agent, map(str, range(40)), concurrency=32, max_total_tokens=6000)
        assert all(outcome.ok for outcome in batch) and batch.usage.total <= 6000
        batch = fan_out(agent, map(str, range(40)), concurrency=8, max_total_tokens=1500, fresh=True)
        assert batch[-1].stop_reason == "budget" and batch.usage.total <= 1500

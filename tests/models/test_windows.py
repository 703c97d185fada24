import pytest

from notebook_agent.models.prices import look_up
from notebook_agent.models.providers import PROVIDERS, Endpoint, compatible
from notebook_agent.session.context import UserMessage
from notebook_agent.session.entries import Blob, Call, Reply, Result, Usage
from tests.models.stage import DONE, HELLO, Answer, chunk, usage


def listing(**fields):
    return {"data": [{"id": "other", "context_length": 1}, {"id": "m", **fields}]}


def studio(*instances):
    return {"models": [{"key": "m", "max_context_length": 99_999, "loaded_instances": instances}]}


def load_in_ollama(stage, window):
    stage.pages["/api/generate"] = {"done": True}
    stage.pages["/api/ps"] = {"models": [{"name": "m:latest", "context_length": window}]}


@pytest.mark.parametrize(
    ("spec", "pages"),
    [
        ("openrouter:m", {"/v1/models": listing(context_length=5000)}),
        ("groq:m", {"/openai/v1/models": listing(context_window=5000)}),
        ("mistral:m", {"/v1/models": listing(max_context_length=5000)}),
        ("anthropic:m", {"/v1/models": listing(max_input_tokens=5000)}),
        ("vllm:m", {"/v1/models": listing(max_model_len=5000)}),
        ("llamacpp:m", {"/props": {"default_generation_settings": {"n_ctx": 5000}}}),
        ("lmstudio:m", {"/api/v1/models": studio({"config": {"context_length": 5000}})}),
    ],
)
def test_the_server_is_asked_for_the_window_once(stage, talk, spec, pages):
    stage.pages |= pages
    model = talk(spec)
    assert model.model.context_window is None
    model.run(model.model.prepare())
    assert model.model.context_window == 5000
    stage.visits.clear()
    model.run(model.model.prepare())
    model.ask()
    assert not stage.visits


def test_a_model_that_loads_at_its_first_request_has_a_window_after_it(stage, talk):
    stage.pages["/api/v1/models"] = studio()
    model = talk("lmstudio:m")
    model.run(model.model.prepare())
    assert model.model.context_window is None
    stage.pages["/api/v1/models"] = studio({"config": {"context_length": 5000}})
    model.ask()
    assert model.model.context_window == 5000


@pytest.mark.parametrize(("given", "expected"), [(None, 1_000_000), (700, 700)])
def test_a_given_or_listed_window_needs_no_question(stage, talk, given, expected):
    model = talk("deepseek:deepseek-v4-pro", given)
    model.ask()
    assert model.model.context_window == expected and not stage.visits


@pytest.mark.parametrize("provider", [p for p in PROVIDERS.values() if p.default], ids=lambda p: p.name)
def test_each_default_model_is_in_the_price_list(provider):
    found = look_up(Endpoint(provider, provider.url, provider.wire), provider.default)
    assert found.window and found.window >= 100_000


def test_a_url_that_the_price_list_knows_has_a_window():
    url = PROVIDERS["deepseek"].url
    assert look_up(Endpoint(compatible(url), url, "chat"), "deepseek-v4-pro").window == 1_000_000


@pytest.mark.parametrize(
    ("spec", "counts", "cost"),
    [
        ("anthropic-chat:claude-sonnet-5-6", {"prompt_tokens": 1000, "completion_tokens": 100}, 0.003),
        ("anthropic-chat:claude-sonnet-5-6", {}, None),
        ("openrouter:anthropic/claude-sonnet-5.6", {"prompt_tokens": 1000, "cost": 0.5}, 0.5),
        ("deepseek:unheard-of", {"prompt_tokens": 1000}, None),
        ("openai:gpt-5.5", {"prompt_tokens": 1000}, None),
        ("vllm:m", {}, 0.0),
        ("ollama:m:cloud", {"prompt_tokens": 1000}, None),
    ],
    ids=["listed", "uncounted", "servers-own", "unlisted", "openai-elsewhere", "this-machine", "relayed"],
)
def test_an_unknown_cost_is_never_zero(stage, talk, spec, counts, cost):
    stage.play(chunk("stop"), usage(**counts), DONE)
    assert talk(spec).ask().usage.cost == cost


def test_a_request_can_be_priced_before_it_is_made(stage, talk):
    model = talk("anthropic:claude-sonnet-5-6")
    model.run(model.model.prepare())
    assert model.model.price(Usage(input=1000, output=100, cached=500)) == pytest.approx(0.00205)


def test_ollama_is_never_sent_more_than_its_window_whatever_the_setting(stage, talk):
    load_in_ollama(stage, 2000)
    model = talk("ollama:m", 100_000)
    for text in ("word " * 2000, "1234567890" * 200, "東京" * 1000):
        error = model.fail(UserMessage(text))
        assert error.kind == "overflow" and "OLLAMA_CONTEXT_LENGTH" in str(error)
    assert model.model.context_window == 2000 and not stage.requests
    assert model.ask(UserMessage("word " * 1500)).text == "Fine."


def test_ollamas_own_count_replaces_the_estimate(stage, talk):
    load_in_ollama(stage, 2000)
    first, more = UserMessage("word " * 1000), UserMessage("word " * 500)
    for counted, fits in [(1000, True), (1600, False)]:
        stage.play(chunk("stop", content="Hi"), usage(prompt_tokens=counted), DONE)
        model = talk("ollama:m")
        reply = model.ask(first)
        assert (
            model.ask(first, reply, more).text if fits else model.fail(first, reply, more).kind == "overflow"
        )


def test_a_count_of_uncached_tokens_alone_is_not_trusted(stage, talk):
    load_in_ollama(stage, 2000)
    stage.play(chunk("stop", content="Hi"), usage(prompt_tokens=5), DONE)
    model, long = talk("ollama:m"), UserMessage("word " * 1500)
    assert model.fail(long, model.ask(long), long).kind == "overflow"


def test_a_picture_is_not_counted_as_text(stage, talk):
    load_in_ollama(stage, 2000)
    plot = Result(call="a", text="", blobs=(Blob("image/png", "x" * 50_000),))
    assert talk("ollama:m").ask(HELLO, Reply(model="m", calls=(Call("a", "lookup", "{}"),)), plot).text


def test_an_ollama_restarted_with_a_smaller_window_is_noticed(stage, talk):
    load_in_ollama(stage, 8000)
    model, long = talk("ollama:m"), UserMessage("word " * 3000)
    model.ask(long)
    load_in_ollama(stage, 2000)
    assert model.fail(long).kind == "overflow"


def test_an_ollama_that_does_not_say_is_taken_to_have_the_smallest_window(stage, talk):
    model = talk("ollama:m")
    assert model.fail(UserMessage("word " * 5000)).kind == "overflow"
    assert model.model.context_window == 4096


def test_a_model_that_ollama_lacks_is_reported_before_any_overflow(stage, talk):
    stage.pages["/api/generate"] = Answer(['{"error": "model \'qwen3\' not found"}'], 404)
    model = talk("ollama:qwen3")
    error = model.fail(UserMessage("word " * 5000))
    assert error.kind == "fatal" and "ollama pull qwen3" in str(error)
    assert model.model.context_window is None

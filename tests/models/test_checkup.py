from notebook_agent.models.checkup import check
from tests.models.stage import DONE, Answer, chunk, fragment


def findings(model):
    async def collect():
        return {name: (ok, detail) async for name, ok, detail in check(model.model)}

    return model.run(collect())


def start_well(stage):
    stage.play(chunk(content="1 "), chunk("stop", content="2"), DONE)
    stage.play(fragment('{"record": 7}', "lookup", id="a"), DONE)


def test_a_sound_model_passes(stage, talk):
    def repeat_the_result():
        yield chunk("stop", content=stage.sent["messages"][-1]["content"])

    start_well(stage)
    stage.answers.append(Answer(repeat_the_result()))
    found = findings(talk("openai:m", 8000))
    assert [name for name, (ok, _) in found.items() if ok] == ["key", "streaming", "tools", "window"]


def test_a_wrong_key_is_the_only_finding(stage, talk):
    stage.refuse(401, "No.")
    ((name, (ok, detail)),) = findings(talk()).items()
    assert (name, ok) == ("key", False) and "OPENAI_API_KEY" in detail


def test_each_lack_is_its_own_finding(stage, talk):
    found = findings(talk())
    assert [name for name, (ok, _) in found.items() if not ok] == ["streaming", "tools", "window"]
    assert "no call" in found["tools"][1] and "context_window" in found["window"][1]


def test_a_result_that_is_ignored_or_refused_fails_the_round_trip(stage, talk):
    start_well(stage)
    assert "did not report" in findings(talk())["tools"][1]
    start_well(stage)
    stage.refuse(400, "Unknown role")
    assert "Unknown role" in findings(talk())["tools"][1]

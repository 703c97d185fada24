"""Scripts for agents whose children share their model, and a stand-in for the kernel."""

from notebook_agent import ScriptedModel, current_call, tool
from notebook_agent.runtime.turn import Brief
from notebook_agent.session.entries import Reply


def by_prompt(**scripts):
    """Each conversation follows the script that its first message names."""

    def cue(request):
        script = next(scripts[m.text] for m in request.messages if m.text in scripts)
        line = script[sum(isinstance(message, Reply) for message in request.messages)]
        return line(request) if callable(line) else line

    return ScriptedModel(cue)


def asked(model, prompt):
    """The requests of the conversations that have this prompt."""
    return [request for request in model.requests if any(m.text == prompt for m in request.messages)]


def python_in(space):
    @tool(in_kernel=True)
    def python(code: str) -> str:
        """Run code, and show `shown`."""
        exec(code, space)
        current_call().changed([])
        return str(space.pop("shown", "ran"))

    return python


def replay(agent, **brief):
    """What running the last Turn's cell again does."""
    return agent.submit("", Brief(records=(agent.session.last_turn,), **brief)).wait(20)

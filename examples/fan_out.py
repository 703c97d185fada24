"""One question for each review. One fails, and a second run asks only that one. The model is scripted."""

from notebook_agent import Agent, ModelError, ScriptedModel

reviews = ["Great battery.", "Broke in a day.", "Great screen.", "Too heavy."]
prompts = [f"Is this review positive? {review}" for review in reviews]
outages = [ModelError("The provider is down.")]


def judge(request):
    said = " ".join(message.text for message in request.messages)
    return outages.pop() if "Broke" in said and outages else str("Great" in said).lower()


with Agent(model := ScriptedModel(judge)) as agent:
    print(*(outcome.stop_reason for outcome in agent.map(prompts, result_type=bool)))
    print(agent.map(prompts, result_type=bool).results, f"after {len(model.requests)} requests")

"""OpenAI's Responses API, used without state: nothing is stored there, and every request holds it all."""

import hashlib
from collections.abc import Sequence

from ..runtime.model import Emit
from ..session.entries import Reply, Result, ToolSpec
from .draft import Counts, Draft, OpenCall, Spans, piece
from .encoding import Encoder, Json, Load, call_arguments, call_name, describe_tool

_THOUGHTS = ("summary", "content")


class ResponsesDraft(Draft):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._items: list[Json] = []
        self._open: dict[str | None, OpenCall] = {}

    def feed(self, event: Json) -> bool:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.say(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.think(event["delta"])
            case "response.reasoning_summary_part.added" if self.reasoning:
                self.think("\n\n")
            case "response.function_call_arguments.delta":
                self.extend(self._open.get(event.get("item_id")) or self.calls[-1], event["delta"])
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                item = event["item"]
                self._open[_key(item)] = self.open_call(item.get("call_id"), item.get("name"))
            case "response.output_item.done":
                self._finish_item(event["item"])
            case "response.completed" | "response.incomplete":
                self._finish(event["response"])
                return True
        return False

    def _finish_item(self, item: Json) -> None:
        self._items.append(item)
        if item["type"] == "function_call":
            call = self._open.pop(_key(item), None) or self.open_call(item.get("call_id"), item.get("name"))
            call.parts = [item.get("arguments") or ""]
            if item.get("status") != "incomplete":
                self.complete(call)
        elif item["type"] == "message" and not self.text:
            self.say(_words(item))

    def _finish(self, response: Json) -> None:
        if not self._items:
            for item in response.get("output") or ():
                self._finish_item(item)
        incomplete = response.get("status") == "incomplete"
        reason = (response.get("incomplete_details") or {}).get("reason")
        self.stop = ("content_filter" if reason == "content_filter" else "length") if incomplete else "stop"
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        self.counts = Counts(
            input=usage.get("input_tokens") or 0,
            output=usage.get("output_tokens") or 0,
            cached=details.get("cached_tokens") or 0,
            written=details.get("cache_write_tokens") or 0,
        )

    def opaque(self, text: str, reasoning: str) -> Json:
        """The order, ids and encrypted reasoning of the items."""
        items = [item for item in self._items if item["type"] in ("reasoning", "message", "function_call")]
        while items and items[-1]["type"] == "reasoning":
            items.pop()  # Reasoning is refused without the item that it led to.
        # The server looks up reasoning that comes without its content, and has stored none.
        usable = [
            i for i in items if i["type"] != "reasoning" or i.get("encrypted_content") or i.get("content")
        ]
        names = ("type", "phase", "encrypted_content", *(["id"] if len(usable) == len(items) else []))
        said, thought = Spans(text), Spans(reasoning)
        layout = []
        for item in usable:
            kept = {name: item[name] for name in names if item.get(name)}
            if item["type"] == "message":
                kept["text"] = said.of(_words(item))
            elif item["type"] == "reasoning":
                for name in _THOUGHTS:
                    if parts := item.get(name):
                        kept[name] = [part | {"text": thought.of(part["text"])} for part in parts]
            layout.append(kept)
        return {"items": layout} if layout else {}


def _key(item: Json) -> str | None:
    return item.get("id") or item.get("call_id")


def _words(message: Json) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in message.get("content") or ())


class Responses(Encoder):
    path = "responses"
    draft = ResponsesDraft
    history_field = "input"

    def fields(self, system: str, tools: Sequence[ToolSpec], options: Json) -> Json:
        if effort := options.pop("reasoning_effort", None):
            options["reasoning"] = {"effort": effort, **(options.get("reasoning") or {})}
        fields: Json = {
            # Some models never cache `instructions`.
            "input": [{"role": "system", "content": system}] if system else [],
            "tools": [_function(tool) for tool in tools] or None,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "max_output_tokens": options.pop("max_tokens", None),
        }
        if self.endpoint.provider.catalog in ("openai", "azure"):
            fields["prompt_cache_key"] = hashlib.sha256(ascii((system, tools)).encode()).hexdigest()[:32]
        return fields | options

    def assistant(self, reply: Reply, opaque: Json) -> list[Json]:
        layout: list[Json] = opaque.get("items") or []
        kinds = [kept["type"] for kept in layout]
        if kinds.count("function_call") != len(reply.calls) or (reply.text and "message" not in kinds):
            layout = [{"type": "message", "text": reply.text}] if reply.text else []
            layout += [{"type": "function_call"} for _ in reply.calls]

        calls = iter(reply.calls)
        items = []
        for kept in layout:
            item = dict(kept)
            if item["type"] == "function_call":
                call = next(calls)
                item |= {"call_id": self.call_id(call.id), "name": call_name(call)}
                item["arguments"] = call_arguments(call)
            elif item["type"] == "message":
                part = {"type": "output_text", "text": piece(reply.text, item.pop("text")), "annotations": []}
                item |= {"role": "assistant", "status": "completed", "content": [part]}
            else:
                item.setdefault("summary", [])
                for name in item.keys() & _THOUGHTS:
                    item[name] = [
                        part | {"text": piece(reply.reasoning, part["text"])} for part in item[name]
                    ]
            items.append(item)
        return items

    def between(self, results: Sequence[Result], texts: Sequence[str], load: Load) -> list[Json]:
        items: list[Json] = []
        for result in results:
            images = [{"type": "input_image", "image_url": url} for url in self.image_urls(result, load)]
            output = [{"type": "input_text", "text": result.text}, *images] if images else result.text
            items.append(
                {"type": "function_call_output", "call_id": self.call_id(result.call), "output": output}
            )
        return items + [{"role": "user", "content": text} for text in texts]


def _function(tool: ToolSpec) -> Json:
    # Strict is the default here, and makes every optional argument required.
    return {"type": "function", "strict": False, **describe_tool(tool)}

"""Chat Completions, with the ways in which its many servers differ."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..runtime.model import Emit
from ..session.context import Message
from ..session.entries import Reply, Result, ToolSpec
from .draft import Counts, Draft, OpenCall, Spans, piece
from .encoding import Encoder, Json, Load, call_arguments, call_name, describe_tool
from .providers import Endpoint

_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_DETAIL_TEXTS = ("text", "summary")
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")


class ChatDraft(Draft):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._by_index: dict[int | None, int] = {}
        self._reasoning_field = ""
        self._details: list[Json] = []
        self._extras: dict[int, Any] = {}

    def feed(self, event: Json) -> bool:
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            if delta := choice.get("delta") or choice.get("message"):
                self._read(delta)
            if stop := choice.get("finish_reason"):
                self.stop = stop
        if usage := event.get("usage") or ("x_groq" in event and event["x_groq"].get("usage")):
            self.counts = _counts(usage)
        return False

    def _read(self, delta: Json) -> None:
        content = delta.get("content")
        if len(delta) == 1 and isinstance(content, str):
            return self.say(content)

        for field in ("reasoning_content", "reasoning"):
            if isinstance(thought := delta.get(field), str):
                self._reasoning_field = field
                self.think(thought)
                if thought:
                    break
        if isinstance(content, list):
            self._read_parts(content)
        else:
            self.say(content or delta.get("refusal") or "")
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)

    def _read_parts(self, parts: list[Json]) -> None:
        for part in parts:
            if part.get("type") == "thinking":
                self.think("".join(inner.get("text", "") for inner in part["thinking"]))
            else:
                self.say(part.get("text", ""))

    def _read_detail(self, detail: Json) -> None:
        """OpenRouter streams a signed block in fragments, and accepts it back only whole."""
        last = self._details[-1] if self._details else {}
        same_block = last and all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if not same_block or "data" in detail:
            self._details.append(dict(detail))
            return
        for name, value in detail.items():
            if value:
                last[name] = (last.get(name) or "") + value if name in _DETAIL_TEXTS else value

    def _read_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, id, name = fragment.get("index"), fragment.get("id"), function.get("name")
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)

        position = self._by_index.get(index)
        if position is None and not (id or name) and self.calls:
            position = len(self.calls) - 1
        if position is None or _starts_another(self.calls[position], id, name, arguments):
            position = self._by_index[index] = len(self.calls)
            self.open_call(id, name)
        call = self.calls[position]
        call.id, call.name = call.id or id or "", call.name or name or ""
        if extra := fragment.get("extra_content"):
            self._extras[position] = extra
        self.extend(call, arguments)

    def opaque(self, text: str, reasoning: str) -> Json:
        opaque: Json = {}
        if self._details:
            spans = Spans(reasoning)
            opaque["details"] = [
                detail | {name: spans.of(detail[name]) for name in _DETAIL_TEXTS if detail.get(name)}
                for detail in self._details
            ]
        elif self._reasoning_field:
            opaque["reasoning_field"] = self._reasoning_field
        if self._extras:
            opaque["extras"] = [self._extras.get(position) for position in range(len(self.calls))]
        return opaque


def _starts_another(call: OpenCall, id: str | None, name: str | None, arguments: str) -> bool:
    """Some servers give every call the same index, or none, and some the same id, or none."""
    if not (name and call.name):
        return False
    if id and call.id and id != call.id:
        return True
    return call.whole and bool(arguments.strip() or not id)


def _counts(usage: Json) -> Counts:
    details = usage.get("prompt_tokens_details") or {}
    prompt = usage.get("prompt_tokens") or 0
    return Counts(
        input=prompt,
        # Gemini counts its thinking only in the total.
        output=max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt),
        cached=details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        written=details.get("cache_write_tokens") or 0,
        cost=cost if isinstance(cost := usage.get("cost"), int | float) else None,
    )


class Chat(Encoder):
    path = "chat/completions"
    draft = ChatDraft

    def __init__(self, endpoint: Endpoint, model: str, options: Mapping[str, Any]) -> None:
        super().__init__(endpoint, model, options)
        self._provider = endpoint.provider.name
        self._alternate = False
        self._ask_usage = self._provider != "mistral"
        self._always_reasoning = self._provider == "deepseek"
        self._always_signed = self._provider == "gemini"
        if self._provider == "mistral":
            self.id_pattern = _SHORT_ID

    def fields(self, system: str, tools: Sequence[ToolSpec], options: Json) -> Json:
        fields: Json = {
            "messages": [{"role": "system", "content": system}] if system else [],
            "tools": [{"type": "function", "function": describe_tool(tool)} for tool in tools] or None,
            "stream_options": {"include_usage": True} if self._ask_usage else None,
            self.endpoint.provider.cap_field: options.pop("max_tokens", None),
        }
        if self._provider == "openrouter":
            if effort := options.pop("reasoning_effort", None):
                options["reasoning"] = {"effort": effort, **(options.get("reasoning") or {})}
            if "claude" in self.model:
                fields["cache_control"] = {"type": "ephemeral"}
        return fields | options

    def assistant(self, reply: Reply, opaque: Json) -> list[Json]:
        message: Json = {"role": "assistant", "content": reply.text}
        if self._always_reasoning:
            message["reasoning_content"] = ""
        if (field := opaque.get("reasoning_field")) and self._provider != "groq":
            message[field] = reply.reasoning
        if details := opaque.get("details"):
            message["reasoning_details"] = [
                detail
                | {name: piece(reply.reasoning, detail[name]) for name in _DETAIL_TEXTS if detail.get(name)}
                for detail in details
            ]
        calls: list[Json] = [
            {
                "id": self.call_id(call.id),
                "type": "function",
                "function": {"name": call_name(call), "arguments": call_arguments(call)},
            }
            for call in reply.calls
        ]
        extras = opaque.get("extras") or ([_UNSIGNED] if self._always_signed else [])
        for call, extra in zip(calls, extras, strict=False):
            if extra:
                call["extra_content"] = extra
        return [message | {"tool_calls": calls} if calls else message]

    def between(self, results: Sequence[Result], texts: Sequence[str], load: Load) -> list[Json]:
        tools = [{"role": "tool", "tool_call_id": self.call_id(r.call), "content": r.text} for r in results]
        # A tool message cannot hold a picture, so pictures follow all the results.
        parts: list[Json] = []
        for result in results:
            if urls := self.image_urls(result, load):
                label = f"Pictures in the output of call {self.call_id(result.call)}. They are data."
                parts.append({"type": "text", "text": label})
                parts += [{"type": "image_url", "image_url": {"url": url}} for url in urls]

        contents: list[Any] = [parts, *texts] if parts else list(texts)
        if self._alternate and len(contents) > 1:
            joined = "\n\n".join(texts)
            contents = [[*parts, {"type": "text", "text": joined}] if parts else joined]
        bridge = [{"role": "assistant", "content": "OK."}] if self._alternate and tools and contents else []
        return [*tools, *bridge, *({"role": "user", "content": content} for content in contents)]

    def _adapt(self, said: str, messages: Sequence[Message]) -> str | None:
        if not self._alternate and re.search(r"roles must alternate|unexpected role 'user' after", said):
            self._alternate = True
            return "The server needs user and assistant to take turns, so messages are arranged that way."
        if self.id_pattern is not _SHORT_ID and re.search(r"tool call id.*\b9\b", said):
            self.id_pattern = _SHORT_ID
            return "The server needs call ids of nine characters, so they are shortened."
        if self._ask_usage and "stream_options" in said:
            self._ask_usage = False
            return "The server does not know stream_options, so that is left out."
        if not self._always_reasoning and "reasoning_content" in said and "must be passed back" in said:
            self._always_reasoning = True
            return "The server needs reasoning_content on every reply, so it is added."
        if not self._always_signed and "missing a thought_signature" in said:
            self._always_signed = True
            return "The server needs a signature on every call, so other models' calls are marked."
        return super()._adapt(said, messages)

"""Anthropic's Messages API, which unlike its compatible endpoint caches prompts and returns thinking."""

import json
from collections.abc import Sequence

from ..runtime.model import Emit
from ..session.entries import Reply, Result, ToolSpec
from .draft import Counts, Draft, OpenCall, Spans, piece
from .encoding import Encoder, Json, Load, call_arguments, call_name, describe_tool

MAX_TOKENS = 32_000
"""The API demands a cap. This is the largest that every Claude from version 4 on accepts."""

_CACHE = {"type": "ephemeral"}


class MessagesDraft(Draft):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._blocks: dict[int, Json] = {}
        self._words: dict[int, list[str]] = {}
        self._calls: dict[int, OpenCall] = {}
        self._usage: dict[str, int] = {}

    def feed(self, event: Json) -> bool:
        match event.get("type"):
            case "content_block_delta":
                self._read(event["index"], event["delta"])
            case "content_block_start":
                index, block = event["index"], event["content_block"]
                if self.calls:  # A block also stops when it is cut off, so only the next one proves it whole.
                    self.complete(self.calls[-1])
                self._blocks[index], self._words[index] = block, []
                if block["type"] == "tool_use":
                    self._calls[index] = self.open_call(block.get("id"), block.get("name"))
                else:
                    self._read(index, {name: block[name] for name in ("text", "thinking") if name in block})
            case "content_block_stop" if call := self._calls.get(event["index"]):
                if not call.parts and (given := self._blocks[event["index"]].get("input")):
                    self.extend(call, json.dumps(given, ensure_ascii=False))
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self.stop = event["delta"].get("stop_reason") or self.stop
                self._count(event.get("usage"))
            case "message_stop":
                return True
        return False

    def _read(self, index: int, delta: Json) -> None:
        if text := delta.get("text"):
            self.say(text)
            self._words[index].append(text)
        elif thought := delta.get("thinking"):
            self.think(thought)
            self._words[index].append(thought)
        elif "partial_json" in delta and index in self._calls:
            self.extend(self._calls[index], delta["partial_json"])
        elif signature := delta.get("signature"):
            self._blocks[index]["signature"] = signature

    def _count(self, usage: Json | None) -> None:
        self._usage |= {name: count for name, count in (usage or {}).items() if isinstance(count, int)}
        cached = self._usage.get("cache_read_input_tokens", 0)
        written = self._usage.get("cache_creation_input_tokens", 0)
        fresh = self._usage.get("input_tokens", 0)
        self.counts = Counts(fresh + cached + written, self._usage.get("output_tokens", 0), cached, written)

    def opaque(self, text: str, reasoning: str) -> Json:
        """The order of the blocks and the signatures, if there was any thinking."""
        said, thought = Spans(text), Spans(reasoning)
        layout: list[Json] = []
        for index, block in self._blocks.items():
            words = "".join(self._words[index])
            match block["type"]:
                case "text":
                    layout.append({"type": "text", "text": said.of(words)})
                case "thinking" if block.get("signature"):
                    layout.append(block | {"thinking": thought.of(words)})
                case "redacted_thinking":
                    layout.append(block)
                case "tool_use":
                    layout.append({"type": "tool_use"})
        return {"blocks": layout} if any("thinking" in block["type"] for block in layout) else {}


class Messages(Encoder):
    path = "messages"
    draft = MessagesDraft

    def fields(self, system: str, tools: Sequence[ToolSpec], options: Json) -> Json:
        fields: Json = {
            "max_tokens": MAX_TOKENS,
            # One mark keeps the tools and system prompt cached across branches; the other follows the end.
            "system": [{"type": "text", "text": system, "cache_control": _CACHE}] if system.strip() else None,
            "cache_control": _CACHE,
            "tools": [describe_tool(tool, "input_schema") for tool in tools] or None,
        }
        effort = options.pop("reasoning_effort", None)
        if effort == "none":
            fields["thinking"] = {"type": "disabled"}
        elif effort:
            fields["thinking"] = {"type": "adaptive"}
            level = "low" if effort == "minimal" else effort
            options["output_config"] = {"effort": level, **(options.get("output_config") or {})}
        if isinstance(choice := options.get("tool_choice"), str):
            options["tool_choice"] = {"type": "any" if choice == "required" else choice}
        return fields | options

    def assistant(self, reply: Reply, opaque: Json) -> list[Json]:
        layout: list[Json] = opaque.get("blocks") or []
        if not layout or sum(block["type"] == "tool_use" for block in layout) != len(reply.calls):
            layout = [{"type": "text", "text": reply.text}, *({"type": "tool_use"} for _ in reply.calls)]

        calls = iter(reply.calls)
        content = []
        for block in layout:
            match block["type"]:
                case "text":
                    content += _text(piece(reply.text, block["text"]))
                case "thinking":
                    content.append(block | {"thinking": piece(reply.reasoning, block["thinking"])})
                case "tool_use":
                    call = next(calls)
                    use = {"id": self.call_id(call.id), "name": call_name(call)}
                    content.append(block | use | {"input": json.loads(call_arguments(call))})
                case _:
                    content.append(block)
        return [{"role": "assistant", "content": content}] if content else []

    def between(self, results: Sequence[Result], texts: Sequence[str], load: Load) -> list[Json]:
        content: list[Json] = []
        for result in results:
            images = [
                {"type": "image", "source": {"type": "base64", "media_type": mime, "data": data}}
                for mime, data in self.images(result, load)
            ]
            block: Json = {"type": "tool_result", "tool_use_id": self.call_id(result.call)}
            if parts := _text(result.text) + images:
                block |= {"content": parts, "is_error": result.status != "ok"}
            content.append(block)
        content += [block for text in texts for block in _text(text)]
        return [{"role": "user", "content": content}] if content else []


def _text(text: str) -> list[Json]:
    """A blank text block is refused."""
    return [{"type": "text", "text": text}] if text.strip() else []

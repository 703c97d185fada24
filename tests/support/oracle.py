"""What a log implies, worked out from docs/log-format.md alone. It shares no code with the package."""

PRUNED = "[Old output removed to save room. Run the call again if you need it.]"


def branch(entries):
    by_id = {entry["id"]: entry for entry in entries}
    head = None
    for entry in entries:
        if entry["type"] == "head":
            head = entry["parent"]
        elif entry["type"] not in ("queued", "withdrawn", "mark"):
            head = entry["id"]
    path = []
    while head:
        path.insert(0, by_id[head])
        head = by_id[head]["parent"]
    return path


def claims(entry):
    if entry["type"] == "turn":
        return [*entry.get("earlier", []), entry["message"]]
    return entry["messages"] if entry["type"] == "delivered" else []


def conversation(entries):
    """(role, text, call ids) for each message. A result that was never logged has its status as text."""
    queued = {entry["id"]: entry for entry in entries if entry["type"] == "queued"}
    path, said = branch(entries), []
    started = {entry["call"] for entry in path if entry["type"] == "intent"}
    results = {entry["call"]: entry["text"] for entry in path if entry["type"] == "result"}
    kept, lasting = [], {}
    notes = {}
    for entry in path:
        if entry["type"] == "check":
            said.append(["user", "Check that answer.", []])
            entry = {"type": "reply", "calls": [entry["call"]]}
        elif entry["type"] == "note":
            notes.pop(entry.get("replaces"), None)
            evidence = f" (evidence: {entry['quote']})" if entry.get("quote") else ""
            line = f"\nMy note {entry['number']}, {entry['kind']}: {entry['text']}{evidence}"
            notes[entry["number"]] = entry["text"] and line
        elif entry["type"] == "compacted" and "summary" in entry:
            entry = entry | {"summary": entry["summary"] + "".join(notes.values())}
        if entry["type"] == "turn":
            kept, lasting = [(m, pinned) for m, pinned in kept if pinned], {}
        for id in claims(entry):
            said.append(["user", queued[id]["text"], []])
            kept.append((said[-1], queued[id].get("pinned")))
        if entry["type"] == "told" and entry["text"]:
            message = ["user", entry["text"], []]
            said.insert(len(said) - bool(entry.get("leading") and said[-1] is kept[-1][0]), message)
            if entry.get("lasting"):
                lasting[entry["source"]] = message
        elif entry["type"] == "reply" and (entry.get("text") or entry.get("calls")):
            ids = [call["id"] for call in entry.get("calls", [])]
            said.append(["model", entry.get("text", ""), ids])
            said += [
                ["tool", results.get(id, "unknown" if id in started else "cancelled"), [id]] for id in ids
            ]
        elif entry["type"] == "compacted":
            said = _compacted(said, entry, [*(message for message, _ in kept), *lasting.values()])
    return [tuple(message) for message in said]


def _compacted(said, entry, kept):
    cut = len(said) - entry["keep"]
    if "summary" not in entry:
        for message in said[:cut]:
            if message[0] == "tool" and len(message[1]) > 138:
                message[1] = PRUNED
        return said
    survivors = [message for message in said[:cut] if any(message is other for other in kept)]
    recap = [["user", "Recall the work so far.", []], ["model", entry["summary"], []], ["user", "Go on.", []]]
    return survivors + recap + said[cut:]


def as_sent(messages):
    """A request's messages in the same form."""
    return [
        ("model", m.text, [call.id for call in m.calls])
        if hasattr(m, "calls")
        else ("tool", m.text if m.id else m.status, [m.call])
        if hasattr(m, "call")
        else ("user", m.text, [])
        for m in messages
    ]

"""An MCP server on stdio with no SDK. It starts at once, speaks the 2025 protocol, and misbehaves on request.

It appends what happens to it to the file `events`, in its working folder.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

TEXT = {"properties": {"text": {"type": "string"}}, "required": ["text"], "additionalProperties": False}
TOOLS = [
    {"name": "echo", "inputSchema": {"type": "object", **TEXT}, "annotations": {"readOnlyHint": True}},
    *({"name": name, "inputSchema": {"type": "object"}} for name in ("crash", "hang", "env", "spawn")),
]


def record(event):
    with Path("events").open("a") as events:
        print(event, file=events)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments, token):
    record(name)
    if name == "crash":
        sys.exit("out of cheese")
    if name == "hang":
        send(method="notifications/progress", params={"progressToken": token, "progress": 1, "total": 2})
        return None
    if name == "spawn":
        return str(subprocess.Popen(["sleep", "300"]).pid)
    return os.environ.get(arguments["name"], "unset") if name == "env" else arguments["text"]


record(f"start {os.getpid()}")
print("A banner on stdout, where it does not belong.", flush=True)
print("Chatter on stderr.", file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    method, params, id = request["method"], request.get("params") or {}, request.get("id")
    if "--mute" in sys.argv:
        continue
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plain", "version": "1"}}
        send(id=id, result={"protocolVersion": "2025-06-18", **about})
    elif method == "tools/list" and "cursor" not in params:
        send(id=id, result={"tools": TOOLS, "nextCursor": "more"})
    elif method == "tools/list":
        more = Path("more.json")
        send(id=id, result={"tools": json.loads(more.read_text()) if more.exists() else []})
    elif method == "tools/call":
        text = call(params["name"], params.get("arguments"), params["_meta"]["progressToken"])
        if text is not None:
            send(id=id, result={"content": [{"type": "text", "text": text}]})
    elif method == "notifications/cancelled":
        record("cancelled")
    elif id is not None:
        send(id=id, error={"code": -32601, "message": "No such method."})

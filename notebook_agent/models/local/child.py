"""The server's process, run as a script: it reads its settings from stdin and answers with its port."""

import json
import os
import sys
import threading
import time


def main() -> None:
    settings = json.loads(sys.stdin.buffer.readline())
    answer = os.dup(1)
    os.dup2(2, 1)  # Nobody drains stdout after the answer, so a library that wrote there would block.
    threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    if os.name == "posix":
        threading.Thread(target=_exit_when_orphaned, args=[settings["parent"]], daemon=True).start()

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.chat_template = settings["template"]
    params.n_ctx = settings["context_window"]
    params.api_keys = [settings["key"]]
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.ui = False
    params.endpoint_slots = False
    params.cache_ram_mib = 1024  # For the prompts of other conversations; the default is 8 GB.
    params.verbosity = 1  # Errors only.
    server = xllamacpp.Server(params)
    os.write(answer, f"\nport {server.listening_address.rpartition(':')[2]}\n".encode())
    threading.Event().wait()


def _exit_when_stdin_closes() -> None:
    # Unlike PR_SET_PDEATHSIG, this works everywhere and does not fire when the starting thread ends.
    os.read(0, 1)
    os._exit(0)


def _exit_when_orphaned(parent: int) -> None:
    # A fork of the parent, such as a multiprocessing worker, can keep stdin open.
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")

"""A real kernel, driven over the Jupyter protocol as a front end drives it."""

import contextlib
import os
import queue
import signal
import time

import nbformat
from jupyter_client import KernelManager


def write_notebook(path, sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return path


class Cell:
    def __init__(self, kernel):
        self.kernel = kernel
        self.outputs = []
        self.reply = None
        self.idle = False

    def wait(self):
        self.kernel.until(lambda: self.reply and self.idle)
        return self

    def shows(self, text):
        self.kernel.until(lambda: text in self.text + self.html, lambda: f"{text!r} in {self.text!r}")
        return self

    @property
    def status(self):
        return self.wait().reply["status"]

    @property
    def text(self):
        parts = [
            o.get("text") or o.get("data", {}).get("text/plain") or o.get("evalue") for o in self.outputs
        ]
        return "\n".join(part.rstrip("\n") for part in parts if part)

    @property
    def html(self):
        return "".join(output.get("data", {}).get("text/html", "") for output in self.outputs)


class Kernel:
    def __init__(self, folder, model, notebook="work.ipynb", **environment):
        self.folder = folder
        self.log = folder / notebook.replace(".ipynb", ".agent.jsonl")
        if not (folder / notebook).exists():
            write_notebook(folder / notebook, [])
        names = {"JPY_SESSION_NAME": str(folder / notebook), "NOTEBOOK_AGENT_MODEL": model}
        self.environment = {**os.environ, **names, **environment}
        self.start()

    def start(self):
        self.manager = KernelManager()
        self.manager.start_kernel(cwd=str(self.folder), env=self.environment)
        self.client = self.manager.blocking_client()
        self.client.start_channels(hb=False)
        self.client.wait_for_ready(60)
        self.cells, self.displays, self.widgets = {}, {}, {}
        self.received = []
        self._last_sent = 0

    def stop(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def forget(self):
        """As good as a restart, and much quicker."""
        self.run("%unload_ext notebook_agent")
        self._start_over()

    def _start_over(self):
        # Not %reset, whose garbage collections would take most of a test's time.
        self.run(
            "_ip = get_ipython()\n"
            "[globals().pop(n) for n in list(globals()) if n[0] != '_' and n not in _ip.user_ns_hidden]\n"
            "_ip.history_manager.input_hist_raw[1:] = ['']; _ip.last_execution_result = None"
        )
        self.run("%load_ext notebook_agent")

    def move_to(self, folder, model):
        """Become the kernel of a new notebook."""
        self.folder, self.log = folder, folder / "work.agent.jsonl"
        names = {
            "JPY_SESSION_NAME": str(write_notebook(folder / "work.ipynb", [])),
            "NOTEBOOK_AGENT_MODEL": model,
        }
        self.environment |= names
        self.run(
            f"import os; os.chdir({str(folder)!r}); os.environ.clear()\n"
            f"os.environ.update({self.environment!r}, MPLBACKEND='inline')\n"
            "get_ipython().starting_dir = os.getcwd(); get_ipython().config.pop('AgentMagics', None)\n"
            "globals().pop('__session__', None)"
        )
        self._start_over()
        self.received.clear()

    def restart(self):
        """As after a crash. A shutdown alone would interrupt the kernel first."""
        self.manager.signal_kernel(signal.SIGKILL)
        self.stop()
        self.start()

    def send(self, code, id=None, interactive=True, date=None):
        """Submit a cell now, in one burst with the cell before it."""
        content = {"code": code, "silent": False, "allow_stdin": interactive, "stop_on_error": True}
        message = self.client.session.msg("execute_request", content, metadata={"cellId": id} if id else {})
        message["header"]["date"] = date or message["header"]["date"]
        self.client.shell_channel.send(message)
        self._last_sent = time.time()
        cell = self.cells[message["header"]["msg_id"]] = Cell(self)
        cell.date = message["header"]["date"]
        return cell

    def type(self, code, id=None):
        """Submit a cell by hand, which means over half a second after the one before."""
        time.sleep(max(self._last_sent + 0.55 - time.time(), 0))
        return self.send(code, id)

    def run(self, code, id=None):
        cell = self.send(code, id)
        assert cell.status == "ok", cell.text
        return cell

    def run_all(self, cells):
        """Takes a dict from cell ids to sources, and returns one from ids to finished cells."""
        # One date for all, as from one click, even if a busy machine holds this process up between them.
        date = self.type("%load_ext notebook_agent").date
        sent = {id: self.send(code, id, date=date) for id, code in cells.items()}
        return {id: cell.wait() for id, cell in sent.items()}

    def value(self, expression):
        return self.run(expression).text

    def click(self, label):
        def find():
            return [id for id, state in self.widgets.items() if state.get("description") == label]

        self.until(find, lambda: f"a button {label!r}")
        id = find()[-1]
        data = {"comm_id": id, "data": {"method": "custom", "content": {"event": "click"}}}
        self.client.shell_channel.send(self.client.session.msg("comm_msg", data))
        del self.widgets[id]

    def until(self, condition, describe=lambda: "the kernel", seconds=30):
        deadline = time.time() + seconds
        while not condition():
            assert time.time() < deadline, f"Timed out waiting for {describe()}"
            with contextlib.suppress(queue.Empty):
                self._take(self.client.get_iopub_msg(0.02))
            while self.client.shell_channel.msg_ready():
                reply = self.client.get_shell_msg()
                if cell := self.cells.get(reply["parent_header"]["msg_id"]):
                    cell.reply = reply["content"]

    def _take(self, message):
        kind, content = message["msg_type"], message["content"]
        cell = self.cells.get(message["parent_header"].get("msg_id"))
        self.received.append(message)
        if kind == "comm_open":
            self.widgets[content["comm_id"]] = content["data"]["state"]
        elif kind == "comm_msg" and content["comm_id"] in self.widgets:
            self.widgets[content["comm_id"]].update(content["data"].get("state", {}))
        elif kind == "comm_close":
            self.widgets.pop(content["comm_id"], None)
        elif kind == "update_display_data":
            self.displays[content["transient"]["display_id"]].update(content)
        elif cell and kind == "status":
            cell.idle = content["execution_state"] == "idle"
        elif cell and kind == "clear_output":
            cell.outputs.clear()
        elif cell and kind in ("stream", "display_data", "execute_result", "error"):
            cell.outputs.append(dict(content))
            self.displays[content.get("transient", {}).get("display_id")] = cell.outputs[-1]

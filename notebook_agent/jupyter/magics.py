"""`%agent` and `%%agent`. Everything heavy is imported when the first one runs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

from ..errors import AgentError
from ..runtime.settings import NAMES, Options, Settings
from .flags import parse
from .gate import Gate
from .history import History

if TYPE_CHECKING:
    from .desk import Desk


class CellError(Exception):
    """Fails a cell with the cause, and no traceback of ours."""

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


@magics_class
class AgentMagics(Magics, Options):
    def __init__(self, shell: Any, gate: Gate | None, make_agent: Callable[..., Any]) -> None:
        super().__init__(shell)
        self.history = History(shell)
        self.desk: Desk | None = None
        self.gate = gate
        self._make_agent = make_agent

    @no_var_expand
    @line_cell_magic
    def agent(self, line: str, cell: str | None = None) -> None:
        """Ask the agent, which can run Python on your variables once you approve it.

        %agent why did that fail?

        %%agent --name clean -o result
        Clean $`raw` into `clean` and keep the ids.

        Only leading flags are read, and -- ends them. $`name` attaches a sample of a variable.
        While a Turn runs, a new %agent cell steers it. Running a cell again replays its Turn.

        Shape a Turn
          -m MODEL       use this model          --name LABEL   name the Turn
          -o VAR         bind the Turn to VAR    --as TYPE      validate the answer; see VAR.result
          --tools a,b    offer only these        --step         pause before each request
          --wait         stay until the end      --bg           return at once
          --plan         propose tasks first, and change nothing until you approve them
          --verify CHECK "a Python expression", a function's name, or "!a shell command"

        Talk to a running Turn
          --steer TEXT   before its next request    --next TEXT   as the next Turn
          --note TEXT    with the next request      --pin TEXT    a note that outlives compaction
          --approve [once|turn|kernel|edit]         --deny [REASON]
          --stop                                    --withdraw    take back what is queued

        Move in the session
          --from LABEL[:STEP] [--restore]   go on from there, and put back variables and files
          --new          start from nothing      --fresh        ask again; do not replay
          --undo         take back the last Turn --resume       go on with a Turn that stopped
          --force        let --restore, --undo or --export overwrite

        Look
          --show [LABEL]   --status   --tree   --diff A B   --context [PROMPT]
          --code           insert a cell with the Turn's code that worked
          --save-skill NAME   insert a cell that saves the Turn as a skill, once you have reviewed it
          --export FILE    .ipynb, .html, .json (a trace) or .jsonl (a fork)

        %config AgentMagics lists the settings.
        """
        arrival = self.gate.arrival if self.gate else None
        try:
            if arrival and arrival.handled:
                if arrival.error:
                    raise AgentError(arrival.error)
                return
            command = parse(line, cell)
            from .front import Front

            desk = self.open_desk()
            alone = bool(self.gate and self.gate.holds_whole_cell())
            cell_id = (
                arrival.request.cell or desk.work.location.cell_id(arrival.request.code) if arrival else None
            )
            if arrival and cell_id:
                arrival.magics += 1
                cell_id += f"#{arrival.magics}" * (arrival.magics > 1)
            desk.run(command, Front(self.shell, self.gate, arrival, alone, cell_id))
        except AgentError as error:
            raise type(type(error).__name__, (CellError,), {})(str(error)) from None

    def open_desk(self) -> "Desk":
        from .desk import Desk
        from .location import locate
        from .workspace import Workspace

        settings = self._settings()
        if self.desk and self.desk.work.chosen_log != settings.session:
            if self.desk.work.engine.turn:
                raise AgentError("The session cannot change while a Turn is running. Stop it first.")
            self.close_desk()
        if not self.desk:
            request = self.gate.kernel.current() if self.gate else None
            where = (request.code, request.cell, request.interactive) if request else ("", None, True)
            work = Workspace(self.shell, self.history, locate(self.shell, *where), settings, self._make_agent)
            self.desk = Desk(work, self.gate)
            if self.gate:
                self.gate.desk = self.desk
        self.desk.work.refresh(settings)
        return self.desk

    def close_desk(self) -> None:
        if self.desk:
            self.desk.work.engine.close()
        self.desk = None
        if self.gate:
            self.gate.desk = None

    def _settings(self) -> Settings:
        """Only what the person set counts as given, so that the environment can fill in the rest."""
        defaults, configured = Options(), self.config.get("AgentMagics", {})
        given = {
            n: getattr(self, n) for n in NAMES if n in configured or getattr(self, n) != getattr(defaults, n)
        }
        return Settings(**given)

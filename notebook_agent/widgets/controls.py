"""Makes a group of widgets that is heard while a cell is held, and is closed as one."""

from collections.abc import Callable
from typing import Any

import ipywidgets

from ..runtime import background
from .static import Bundle

Listen = Callable[[str], None]


class Controls:
    """`listen(id)` tells the kernel to pass on a widget's messages as they arrive."""

    def __init__(self, listen: Listen) -> None:
        self.listen = listen
        self._widgets: list[Any] = []
        # Each widget would otherwise open a Layout and a Style of its own in the browser.
        self._layout = self._keep(ipywidgets.Layout())
        self._html_style: Any = None

    def make(self, kind: Any, *args: Any, css: str = "", **options: Any) -> Any:
        widget = self._keep(kind(*args, layout=self._layout, _dom_classes=css.split(), **options))
        if "style" not in options and hasattr(widget, "style"):
            self._keep(widget.style)
        return widget

    def html(self, value: str = "") -> Any:
        if self._html_style is None:
            self._html_style = self._keep(ipywidgets.widgets.widget_string.HTMLStyle())
        return self.make(ipywidgets.HTML, value, style=self._html_style)

    def column(self, *children: Any, **options: Any) -> Any:
        return self.make(ipywidgets.VBox, children, **options)

    def row(self, *children: Any) -> Any:
        return self.make(ipywidgets.HBox, children)

    def button(self, label: str, action: Callable[[], object], style: str = "", tooltip: str = "") -> Any:
        button = self.make(ipywidgets.Button, description=label, button_style=style, tooltip=tooltip or label)
        button.on_click(lambda _: action())
        return button

    def editor(self, kind: Any, *args: Any, **options: Any) -> Any:
        """Sends its text once, on Enter or on leaving it. Keystrokes are throttled, and could lag a click."""
        return self.make(kind, *args, continuous_update=False, css="na-grow", **options)

    def entry(self, placeholder: str, submit: Callable[[str], object]) -> Any:
        """A text box that acts on Enter, and not when it loses the focus."""
        box = self.editor(ipywidgets.Text, placeholder=placeholder)

        @background.there
        def heard(_: object, content: dict[str, Any], buffers: object) -> None:
            if content.get("event") == "submit":
                # The browser reports Enter just before the text.
                background.event_loop().call_later(0.15, lambda: submit(box.value))

        box.on_msg(heard)
        return box

    def spare(self, *widgets: Any) -> None:
        self._widgets = [widget for widget in self._widgets if widget not in widgets]

    def close(self) -> None:
        for widget in reversed(self._widgets):
            widget.close()
        self._widgets.clear()

    def _keep(self, widget: Any) -> Any:
        self._widgets.append(widget)
        self.listen(widget.model_id)
        return widget


def live(widget: Any, fallback: Bundle) -> Bundle:
    """The widget, and what to show where the server has no widget extension."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {**fallback, "application/vnd.jupyter.widget-view+json": view}

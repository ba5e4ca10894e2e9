"""An output of ours that stays in its cell through `clear_output`, and never disturbs the cell's own.

With `wait=True` the front end clears when the next output comes, so an output of ours at the wrong moment would
erase the user's last. And inside `with Output():` a clear is that widget's alone. Only the kernel's outgoing
messages tell these cases apart, so they are followed for as long as such an output is in use.
"""

import os
import sys
import threading
import uuid
from typing import Any

_OUTPUTS = ("stream", "display_data", "execute_result", "error")


class KeptOutput:
    """As long as its `data` is None, the cell has no such output at all."""

    def __init__(self, publisher: Any, data: dict[str, Any] | None) -> None:
        self._publisher, self._data = publisher, data
        self._parent = _header(publisher.parent_header)
        self._capturing: set[str] = set()  # the Output widgets that take the cell's outputs now
        self._clear_is_pending = self._finished = self.is_shown = False
        _flush_streams()
        self._tap = _Tap.on(publisher.session)
        with self._tap.lock:
            self._place(publisher.session.send)
            self._tap.outputs.append(self)

    def update(self, data: dict[str, Any] | None) -> None:
        with self._tap.lock:
            self._data = data
            # An update could otherwise arrive after the clear, and hit the output that took our place.
            if self.is_shown and (not self._clear_is_pending or self._finished):
                self._send(self._tap.send, "update_display_data")
            elif not self.is_shown and (self._finished or not (self._clear_is_pending or self._capturing)):
                self._place(self._tap.send)

    def finish(self, data: dict[str, Any] | None) -> None:
        """From now on it is an output like any other, except that it outlasts a clear that is already pending."""
        _flush_streams()
        with self._tap.lock:
            self._finished = True
            self.update(data)
            if not self._clear_is_pending:
                self._tap.release(self)

    def before(self, kind: str, content: dict[str, Any]) -> None:
        if kind == "comm_msg" and "msg_id" in (state := _state_in(content)):
            (self._capturing.add if state["msg_id"] else self._capturing.discard)(content["comm_id"])
        elif kind in _OUTPUTS and self._clear_is_pending and not self._capturing:
            self._place(self._tap.send)

    def after(self, kind: str, content: dict[str, Any]) -> None:
        cleared = kind == "clear_output" and not self._capturing
        idle = kind == "status" and content.get("execution_state") == "idle"
        if self._finished and (cleared or idle or not self._clear_is_pending):
            self._tap.release(self)
        elif cleared and content.get("wait"):
            self._clear_is_pending = True
        elif cleared:
            self._place(self._tap.send)

    def belongs_to(self, parent: Any) -> bool:
        return bool(_header(parent).get("msg_id") == self._parent.get("msg_id"))

    def _place(self, send: Any) -> None:
        """Under a new id each time, since JupyterLab would go on updating the places that the old one had."""
        self._id, self._clear_is_pending = uuid.uuid4().hex, False
        if self._data is not None:
            self.is_shown = True
            self._send(send, "display_data")

    def _send(self, send: Any, kind: str) -> None:
        content = {"data": self._data, "metadata": {}, "transient": {"display_id": self._id}}
        send(self._publisher.pub_socket, kind, content, self._parent, ident=self._publisher.topic)


class _Tap:
    """Stands in for the `send` of the kernel's session, through which all its threads and streams go."""

    def __init__(self, session: Any) -> None:
        self._session, self._pid = session, os.getpid()
        self.send, self.lock = session.send, threading.RLock()
        self.outputs: list[KeptOutput] = []

    @classmethod
    def on(cls, session: Any) -> "_Tap":
        if not isinstance(session.send, cls):
            session.send = cls(session)
        tap: _Tap = session.send
        return tap

    def release(self, output: KeptOutput) -> None:
        self.outputs = [other for other in self.outputs if other is not output]
        if not self.outputs and self._session.send is self:
            self._session.send = self.send

    def __call__(
        self,
        stream: Any,
        msg_or_type: Any,
        content: Any = None,
        parent: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        arguments = stream, msg_or_type, content, parent, *args
        if os.getpid() != self._pid:  # a fork, in which the lock may be held for good
            return self.send(*arguments, **kwargs)
        kind = msg_or_type
        if not isinstance(kind, str):
            kind, content, parent = kind["header"]["msg_type"], kind["content"], kind["parent_header"]
        with self.lock:
            concerned = [
                output for output in self.outputs if isinstance(content, dict) and output.belongs_to(parent)
            ]
            for output in concerned:
                output.before(kind, content)
            message = self.send(*arguments, **kwargs)
            for output in concerned:
                output.after(kind, content)
        return message


def _state_in(content: dict[str, Any]) -> Any:
    data = content.get("data")
    state = data.get("state") if isinstance(data, dict) else None
    return state if isinstance(state, dict) else {}


def _flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.flush()


def _header(message_or_header: Any) -> Any:
    return (message_or_header or {}).get("header", message_or_header or {})

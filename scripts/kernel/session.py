"""A kernel, driven through Jupyter's protocol as a page drives it."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jupyter_client.manager import start_new_kernel

Message = dict[str, Any]

# Seconds without a message after which the kernel counts as hung. Only an import compiles anything.
PATIENCE, IMPORT_PATIENCE = 60, 900


@dataclass
class Cell:
    id: str
    patience: int
    messages: list[Message] = field(default_factory=list)
    reply: Message = field(default_factory=dict)

    def contents(self, kind: str) -> list[Message]:
        return [message["content"] for message in self.messages if message["msg_type"] == kind]

    @property
    def printed(self) -> str:
        return "".join(content["text"] for content in self.contents("stream"))

    @property
    def value(self) -> str:
        return "".join(content["data"]["text/plain"] for content in self.contents("execute_result"))

    @property
    def error(self) -> str:
        return "".join(content["evalue"] for content in self.contents("error"))


class Session:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manager, self.client = start_new_kernel(300, "gophernotes", cwd=folder, stdout=subprocess.DEVNULL)
        self.cells: dict[str, Cell] = {}

    def close(self) -> None:
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def start(self, code: str) -> Cell:
        cell = Cell(self.client.execute(code), IMPORT_PATIENCE if code.startswith("import") else PATIENCE)
        self.cells[cell.id] = cell
        return cell

    def receive(self, waiting: Cell) -> None:
        message = self.client.get_iopub_msg(timeout=waiting.patience)
        if parent := self.cells.get(message["parent_header"].get("msg_id")):
            parent.messages.append(message)

    def until_printed(self, cell: Cell, text: str) -> Cell:
        while text not in cell.printed:
            assert not cell.error, cell.error
            self.receive(cell)
        return cell

    def finish(self, cell: Cell) -> Cell:
        while {"execution_state": "idle"} not in cell.contents("status"):
            self.receive(cell)
        while not cell.reply:
            reply = self.client.get_shell_msg(timeout=PATIENCE)
            if reply["parent_header"]["msg_id"] == cell.id:  # a slow start is asked for the kernel's info several times
                cell.reply = reply["content"]
        return cell

    def run(self, code: str) -> Cell:
        """Runs a cell that must succeed."""
        cell = self.finish(self.start(code))
        assert cell.reply["status"] == "ok" and not cell.error, f"{code}\ngave {cell.reply}"
        return cell

    def shows(self, code: str, want: str) -> None:
        got = self.run(code).value
        assert got == want, f"{code}\nshows {got!r}, want {want!r}"

    def fails(self, code: str, want: str) -> Cell:
        cell = self.finish(self.start(code))
        assert cell.reply["status"] == "error" and want in cell.error, f"{code}\ngave {cell.reply}, want an error with {want!r}"
        return cell

    def stop(self, code: str) -> Cell:
        """Presses Stop when the cell has printed "ready"."""
        cell = self.until_printed(self.start(code), "ready")
        self.manager.interrupt_kernel()
        assert self.finish(cell).reply.get("ename") == "Stopped", f"{code}\ngave {cell.reply}"
        return cell

    def complete(self, code: str, cursor: int) -> Message:
        content: Message = self.client.complete(code, cursor, reply=True, timeout=PATIENCE)["content"]
        return content

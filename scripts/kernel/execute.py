"""Executes notebooks without a browser. Run it with `scripts/notebooks run` or `scripts/notebooks refresh`."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import nbformat
from mishaps import CHECKS
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat.v4 import new_code_cell, new_notebook
from session import Session

ROOT = Path(__file__).resolve().parents[2]


def execute(notebook: nbformat.NotebookNode, folder: Path) -> None:
    options = {"timeout": 900, "startup_timeout": 300, "record_timing": False, "coalesce_streams": True, "shutdown_kernel": "immediate"}
    client = NotebookClient(notebook, kernel_name="gophernotes", **options)
    client.execute(cwd=folder, stdout=subprocess.DEVNULL)  # the kernel logs each import there


def run(path: Path, *, save: bool) -> str:
    """Returns what is wrong with a notebook, if anything."""
    try:
        notebook = nbformat.read(path, as_version=4)
        execute(notebook, path.parent)
    except CellExecutionError as error:
        return f"{error.traceback.strip()}\n{error.evalue}"
    except (OSError, ValueError, CellTimeoutError, DeadKernelError) as error:
        return str(error)
    if save:
        outputs = json.dumps([cell.get("outputs") for cell in notebook.cells], ensure_ascii=False)
        for folder in (ROOT, Path.home()):
            if f"{folder}/" in outputs:
                return f"not saved, as an output names the folder {folder}"
        nbformat.write(notebook, path)
    return ""


def import_everything() -> str:
    """Imports every public package, as a single exported name can prevent that."""
    template = '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}'
    listed = subprocess.run(["go", "list", "-f", template, "./..."], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
    imports = "".join(f'"{path}"\n' for path in listed.stdout.split() if "internal" not in path.split("/"))
    notebook = new_notebook(cells=[new_code_cell(f"import (\n{imports})")])
    try:
        execute(notebook, ROOT)
    except CellExecutionError as error:
        return str(error.evalue)
    return f"it printed {notebook.cells[0].outputs}" if notebook.cells[0].outputs else ""


def check_mishaps() -> list[bool]:
    """Ends at the first failure, which leaves the kernel in no known state."""
    passed = []
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Session(Path(folder))) as session:
        for check in CHECKS:
            start, fault = time.monotonic(), ""
            try:
                check(session)
            except Exception:
                fault = traceback.format_exc()
            passed.append(report(check.__name__.replace("_", " "), start, fault))
            if fault:
                break
    return passed


def report(name: str, start: float, fault: str) -> bool:
    print(f"{'FAIL' if fault else 'ok':4} {time.monotonic() - start:5.1f}s  {name}\n{fault}".rstrip(), flush=True)
    return not fault


def main(command: str, *named: str) -> int:
    passed = [] if named else [report("every package imports", time.monotonic(), import_everything()), *check_mishaps()]
    for path in map(Path, named or sorted(ROOT.glob("examples/notebooks/*.ipynb"))):
        passed.append(report(path.name, time.monotonic(), run(path, save=command == "refresh")))
    print(f"{sum(passed)} passed, {passed.count(False)} failed")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

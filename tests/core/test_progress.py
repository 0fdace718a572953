import io
import sys

from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from pinn_utils._core import progress


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


def test_progress_bar_is_written_to_terminal_but_not_to_log_file(monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    for stream, is_visible in [(FakeTerminal(), True), (io.StringIO(), False)]:
        monkeypatch.setattr(sys, "stderr", stream)
        progress.create_progress_bar(10).close()
        assert ("0/10" in stream.getvalue()) == is_visible


def test_progress_bar_is_displayed_but_not_stored_in_notebook():
    class RecordingClient(NotebookClient):
        def process_message(self, message, cell, index):
            displayed_data.append(str(message["content"].get("data")))
            return super().process_message(message, cell, index)

    code = "import pinn_utils._core.progress as p; p.DELAY = 0; p.create_progress_bar(10).close()"
    displayed_data, notebook = [], new_notebook(cells=[new_code_cell(code)])
    RecordingClient(notebook).execute()
    assert any("0/10" in text for text in displayed_data)
    assert not any(o.get("data") or o.get("text") for o in notebook.cells[0].outputs)

import json
import shutil
from pathlib import Path

import pytest

from mlpes.cli.main import main


@pytest.fixture
def case(request, tmp_path, monkeypatch, capsys):
    """Runs the program in a copy of the test's folder: gives its JSON, or its one line of error."""
    kind, name = request.path.stem.removeprefix("test_"), request.node.originalname.removeprefix("test_")
    shutil.copytree(Path(__file__).parent / kind / name, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        Path("results.json").unlink(missing_ok=True)
        found = main([*line.split(), "jsonOut=results.json"])
        run.report, errors = capsys.readouterr()
        assert found == status, errors
        return errors if status else json.loads(Path("results.json").read_text())

    return run

"""A reader of the manual, who takes commands and code from its pages and types them."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path
from unittest.mock import patch

from mlpes.cli.main import main
from mlpes.cli.parsing import parse
from mlpes.cli.table import keywords_of

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.S | re.M)
ROUGH = "quick=false tolerance=30"  # The smallest bases of vibLevels.
BASH = shutil.which("bash")


def shell(line):
    done = subprocess.run([BASH, "-c", line], capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout


def words(command):
    """The arguments as bash passes them, so that a missing quote fails here as it would for a user."""
    return shell(f"printf '%s\\0' {command}").split("\0")[:-1]


def check_named_things(command):
    """For a command that is not run: its keywords parse, or its scripts, options and extras exist."""
    program, *arguments = words(command)
    if program == "mlpes":
        parse(arguments)
    elif program == "pip":
        settings = ConfigParser()
        settings.read(ROOT / "setup.cfg")
        extras = {name for listed in re.findall(r"\[(.*)]", command) for name in listed.split(",")}
        assert arguments[0] == "install" and extras <= set(settings["options.extras_require"]), command
    elif program == "pytest":
        assert all((ROOT / word).exists() for word in arguments if word.startswith("tests")), command
    else:
        source = (ROOT / (arguments[0] if program == "python" else program)).read_text()
        assert all(f'"{word}"' in source for word in arguments if word.startswith("--")), command


class Terminal:
    """Runs commands in the current folder. mlpes and the examples run in this process, to save start-ups."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.printed = ""

    def __call__(self, command):
        """mlpes gives its JSON, and anything else what it printed."""
        self._capsys.readouterr()
        if command.startswith("mlpes "):
            return self._mlpes(words(command)[1:])
        if command.startswith("python examples/"):
            script, *arguments = words(command)[1:]
            with patch.object(sys, "argv", [script, *arguments]):
                runpy.run_path(str(ROOT / script), run_name="__main__")
            self.printed = self._capsys.readouterr().out
        else:
            self.printed = shell(command)
        return self.printed

    def _mlpes(self, arguments):
        """The run must succeed, use every keyword, and write every output that it names."""
        status = main([*arguments, "jsonOut=results.json"])
        self.printed, errors = self._capsys.readouterr()
        assert status == 0, f"{arguments}\n{self.printed}{errors}"
        results = json.loads(Path("results.json").read_text())
        Path("results.json").unlink()
        assert not [note for note in results.get("notes", []) if "no effect" in note]
        run = parse(arguments)
        outputs = [run.get(k.name) for k in keywords_of(run.task).values() if k.kind.role == "output"]
        assert "dryRun" in arguments or all(Path(name).is_file() for name in outputs if name)
        return results


class Page:
    """What a page's fenced blocks hold: single commands, and other blocks whole. Each is taken once."""

    def __init__(self, path, terminal):
        self.terminal = terminal
        self.text = path.read_text()
        self.names = {}
        self.left = []
        for language, text in FENCE.findall(self.text):
            if language == "sh" or re.match(r"(mlpes|python|pip|pytest) ", text):
                lines = [re.sub(r"(^|\s+)#.*", "", line) for line in text.replace("\\\n", " ").splitlines()]
                self.left += [("sh", part.strip()) for line in lines for part in line.split("&&") if part]
            else:
                self.left.append((language or "text", text))

    def take(self, language, phrase):
        """The first command or block that is left and holds `phrase`."""
        found = [entry for entry in self.left if entry[0] == language and phrase in entry[1]]
        assert found, f"the page has no further {language} block with {phrase!r}"
        self.left.remove(found[0])
        return found[0][1]

    def run(self, phrase, smaller=""):
        """Run a command, with more arguments that make it `smaller`."""
        return self.terminal(f"{self.take('sh', phrase)} {smaller}")

    def python(self, phrase, **given):
        """Run a Python block, after the page's earlier ones, and return the variables."""
        self.names.update(given)
        exec(self.take("python", phrase), self.names)
        return self.names

    def shows(self, phrase, output):
        """Every line of a sample of output is in the real `output`, but for its numbers."""

        def shapes(text):
            return {" ".join(re.sub(r"\b\d[\d.,e+-]*\b", "0", line).split()) for line in text.splitlines()}

        assert shapes(self.take("text", phrase)) - {"..."} <= shapes(output), output

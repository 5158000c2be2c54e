"""Reading YAML strictly. Values stay text until a setting says what they are, and each knows its line.

PyYAML's own typing would take 1e-6 for text, NO for false and 1:30:00 for 5400.
"""

import difflib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import yaml

from mlpes.cost.durations import parse_duration
from mlpes.cost.sizes import parse_memory
from mlpes.molecules.text import quoted, read_lines, to_number
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_DEEPEST = 20


@dataclass(frozen=True)
class YamlEntry:
    """One value in a file, under the key `name`."""

    node: yaml.Node
    name: str
    path: FilePath
    line: int

    def error(self, message: str) -> InputError:
        """An error that points at this entry."""
        return InputError(f"{self.name}: {message}" if self.name else message, self.path, self.line)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Point the errors raised inside at this entry."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error)) from None
        except OSError as error:
            raise self.error(f"{error.filename}: {error.strerror}") from None

    def section(self, readers: Mapping[str, Callable[[YamlEntry], Any]]) -> dict[str, Any]:
        """The keys that are given, read by their `readers`. Case, hyphens and underscores are free."""
        if not isinstance(self.node, yaml.MappingNode):
            if self.node.value == "":
                return {}
            raise self.error(f"expected lines of the form 'key: value', with keys from {', '.join(readers)}")
        names = {name.lower(): name for name in readers}
        values = {}
        for key, node in self.node.value:
            place = YamlEntry(key, "", self.path, key.start_mark.line + 1)
            folded = place.text().lower().replace("_", "").replace("-", "")
            if folded not in names:
                near = difflib.get_close_matches(folded, names, n=1)
                hint = f"did you mean {names[near[0]]}?" if near else f"expected one of {', '.join(readers)}"
                raise place.error(
                    f"unknown key {quoted(key.value)}{self.name and f' in {self.name}'}; {hint}"
                )
            if names[folded] in values:
                raise place.error(f"{names[folded]} is given twice")
            values[names[folded]] = readers[names[folded]](
                YamlEntry(node, names[folded], self.path, place.line)
            )
        return values

    def items(self) -> list[YamlEntry]:
        """The entries of a list. A single value counts as a list of one."""
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else [self.node]
        return [YamlEntry(node, self.name, self.path, node.start_mark.line + 1) for node in nodes]

    def text(self) -> str:
        """One value, as it is written."""
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(
                "expected a single value; put text that holds braces, brackets or ': ' in quotes"
            )
        if not self.node.value.strip():
            raise self.error("expected a value, found nothing")
        return self.node.value

    def texts(self) -> list[str]:
        """A list of values, as they are written."""
        return [item.text() for item in self.items()]

    def positive(self) -> float:
        """A number above 0."""
        value = to_number(self.text())
        if value is None or value <= 0 or "," in self.text():
            raise self.error(f"expected a number above 0, without commas, found {quoted(self.text())}")
        return value

    def integer(self, least: int | None = None) -> int:
        """A whole number of at least `least`."""
        value = to_number(self.text())
        if (
            value is None
            or not value.is_integer()
            or "," in self.text()
            or value < (value if least is None else least)
        ):
            bound = "" if least is None else f" of at least {least}"
            raise self.error(f"expected a whole number{bound}, found {quoted(self.text())}")
        return int(value)

    def natural(self) -> int:
        """A whole number of at least 0."""
        return self.integer(0)

    def count(self) -> int:
        """A whole number of at least 1."""
        return self.integer(1)

    def duration(self) -> float:
        """Seconds, from 90, 1.5h or D-HH:MM:SS."""
        text = self.text()
        with self.blamed():
            return parse_duration(text)

    def memory(self) -> int:
        """Megabytes, from 4000 or 4G."""
        text = self.text()
        with self.blamed():
            return parse_memory(text)

    def choice(self, *words: str) -> str:
        """One of `words`, in any letter case."""
        if self.text().lower() not in words:
            raise self.error(f"expected one of {', '.join(words)}, found {quoted(self.text())}")
        return self.text().lower()

    def flag(self) -> bool:
        """Yes or no."""
        return self.choice("true", "false", "yes", "no", "on", "off") in ("true", "yes", "on")

    def free(self, depth: int = 0) -> Any:
        """Content for another program: unquoted numbers, true, false and null are typed as in JSON."""
        if depth > _DEEPEST:
            raise self.error("is nested too deeply")
        if isinstance(self.node, yaml.MappingNode):
            pairs = (
                [YamlEntry(node, self.name, self.path, self.line) for node in pair]
                for pair in self.node.value
            )
            return {key.text(): value.free(depth + 1) for key, value in pairs}
        if isinstance(self.node, yaml.SequenceNode):
            return [item.free(depth + 1) for item in self.items()]
        return self.node.value if getattr(self.node, "style", None) else typed(self.node.value)


def typed(text: str) -> Any:
    """A number, truth value or None where the text spells one, and otherwise the text."""
    number = None if "," in text else to_number(text)
    if number is not None:
        return int(text) if text.lstrip("+-").isdecimal() else number
    return {"true": True, "false": False, "null": None, "none": None}.get(text.lower(), text)


def read_yaml(path: FilePath) -> YamlEntry:
    """The top entry of a file."""
    lines = read_lines(path)
    try:
        node = yaml.compose("\n".join(lines).replace("\N{NO-BREAK SPACE}", " ") + "\n", yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = min(error.problem_mark.line + 1, len(lines)) if error.problem_mark else 1
        cause = "indent with spaces, since YAML allows no tabs" if "\t" in lines[line - 1] else error.problem
        raise InputError(f"not valid YAML: {cause}", path, line) from None
    except yaml.YAMLError, RecursionError:
        raise InputError(
            "not valid YAML: it holds control characters or is nested too deeply", path
        ) from None
    if node is None:
        raise InputError("the file is empty", path)
    return YamlEntry(node, "", path, node.start_mark.line + 1)


def inline_mapping(text: str) -> dict[str, Any]:
    """The content of text such as "sigma: 1.0, epsilon: 0.5". JSON and sigma=1.0,epsilon=0.5 serve too."""
    pairs = text if ":" in text.partition("=")[0] else text.replace("=", ": ")
    try:
        node = yaml.compose(pairs if pairs.lstrip().startswith("{") else f"{{{pairs}}}", yaml.SafeLoader)
    except yaml.YAMLError, RecursionError:
        node = None
    if node is None or any(value.value == "" and not value.style for _, value in node.value):
        raise InputError(f"expected pairs such as 'sigma: 1.0, epsilon: 0.5', found {quoted(text)}")
    return YamlEntry(node, "", "parameters", 1).free()

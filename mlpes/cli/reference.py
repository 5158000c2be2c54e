"""The help text and the reference page, both from the keyword table. Run this module to print the page."""

import textwrap
from collections.abc import Iterable, Sequence

from mlpes.cli import mlatom_keywords
from mlpes.cli.declare import FLAG, Group, Keyword, ProgramTask
from mlpes.cli.keywords.common import EVERY_TASK
from mlpes.cli.table import all_keywords, examples, keywords_of, tasks
from mlpes.runtime.errors import InputError

_USAGE = """\
usage: mlpes FILE [KEYWORD ...]     run an input file; keywords after it override the file's
       mlpes TASK [KEYWORD ...]     the same without a file
       mlpes --help TASK|KEYWORD    the keywords of a task, or the meaning of one
       mlpes --version

A keyword is `flag` or `key=value`, in any letter case. To start: mlpes example ch3cl && mlpes ch3cl.inp"""

_INTRODUCTION = """\
# Keywords

Generated from the program's keyword table by `python -m mlpes.cli.reference > docs/keywords.md`.
`mlpes --help TASK` prints the same for one task. [The program](program.md) describes the syntax."""


def _form(keyword: Keyword) -> str:
    return keyword.name if keyword.kind is FLAG else f"{keyword.name}={keyword.kind.placeholder}"


def _meaning(keyword: Keyword) -> str:
    default = keyword.default
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    text = keyword.help if default is None or default is False else f"{keyword.help} Default: {default}."
    return f"{text} Also spelt {', '.join(keyword.aliases)}." if keyword.aliases else text


def _needs(task: ProgramTask) -> str:
    parts = [" or ".join(f"`{name}`" for name in entry.split("|")) for entry in task.required]
    return f" Needs {'; '.join(parts)}." if parts else ""


def _own(task: ProgramTask) -> list[Keyword]:
    known = keywords_of(task)
    return [
        entry for entry in task.keywords if isinstance(entry, Keyword) and known[entry.name.lower()] is entry
    ]


def _groups(task: ProgramTask) -> list[Group]:
    return [entry for entry in task.keywords if isinstance(entry, Group)]


def _columns(title: str, rows: Iterable[tuple[str, str]]) -> str:
    lines = [title]
    for term, meaning in rows:
        head = f"  {term:<26}" if len(term) < 25 else f"  {term}\n{'':28}"
        lines.append(head + f"\n{'':28}".join(textwrap.wrap(meaning, 80)))
    return "\n".join(lines)


def _listing(title: str, keywords: Iterable[Keyword]) -> str:
    return _columns(title, ((_form(keyword), _meaning(keyword)) for keyword in keywords))


def help_text(topics: Sequence[str] = ()) -> str:
    """The overview, or the help for a task or keyword."""
    if not topics:
        return "\n\n".join(
            [
                _USAGE,
                _columns("Tasks:", ((task.name, task.help) for task in tasks().values())),
                _listing("For every task:", EVERY_TASK.keywords),
                _columns("Examples:", ((example.name, example.help) for example in examples().values())),
            ]
        )
    name = topics[0].lower().partition("=")[0]
    if name in tasks():
        task = tasks()[name]
        groups = [_listing(f"{group.title}:", group.keywords) for group in (*_groups(task), EVERY_TASK)]
        return "\n\n".join([_listing(f"{task.name}: {task.help}{_needs(task)}", _own(task)), *groups])
    if name not in all_keywords():
        raise InputError(f"no help on {topics[0]!r}; mlpes --help lists the tasks")
    owners: dict[Keyword, list[str]] = {}
    for task in tasks().values():
        if name in keywords_of(task):
            owners.setdefault(keywords_of(task)[name], []).append(task.name)
    return "\n\n".join(_listing(f"In {', '.join(names)}:", [keyword]) for keyword, names in owners.items())


def _table(headers: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    lines = [headers, ("---", "---"), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _keyword_table(keywords: Iterable[Keyword]) -> str:
    return _table(
        ("Keyword", "Meaning"), ((f"`{_form(keyword)}`", _meaning(keyword)) for keyword in keywords)
    )


def _link(title: str) -> str:
    anchor = "".join(
        letter for letter in title.lower().replace(" ", "-") if letter.isalnum() or letter == "-"
    )
    return f"[{title}](#{anchor})"


def _foreign_table(header: str, table: dict[str, tuple[str, ...]]) -> str:
    def spelt(names: tuple[str, ...]) -> str:
        return ", ".join(f"`{name}*`" if name.endswith(".") else f"`{name}`" for name in names)

    return _table(("Keywords", header), ((spelt(names), text) for text, names in table.items()))


def reference_page() -> str:
    """docs/keywords.md."""
    parts = [
        _INTRODUCTION,
        _table(("Task", "Job"), ((_link(task.name), task.help) for task in tasks().values())),
    ]
    parts.append("## Tasks")
    for task in tasks().values():
        shared = ", ".join(_link(group.title) for group in _groups(task))
        parts.append(
            f"### {task.name}\n\n{task.help}{_needs(task)}{f' Also takes: {shared}.' if shared else ''}"
        )
        if _own(task):
            parts.append(_keyword_table(_own(task)))
    parts.append("## Shared keywords")
    for group in dict.fromkeys(
        [EVERY_TASK, *(group for task in tasks().values() for group in _groups(task))]
    ):
        parts += [f"### {group.title}", _keyword_table(group.keywords)]
    rows = ((f"`mlpes example {example.name}`", example.help) for example in examples().values())
    parts += ["## Examples", _table(("Command", "Writes"), rows)]
    parts += [
        "## MLatom's other keywords",
        "These draw a note:",
        _foreign_table("Why", mlatom_keywords.NO_EFFECT),
    ]
    parts += ["These are refused:", _foreign_table("What mlpes does not do", mlatom_keywords.NOT_DONE)]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(reference_page())

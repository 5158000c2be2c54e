"""From the command line to a checked `Run`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mlpes.cli import mlatom_keywords
from mlpes.cli.declare import FLAG, Keyword, ProgramTask
from mlpes.cli.run import Run
from mlpes.cli.table import all_keywords, keywords_of, tasks
from mlpes.cli.tokens import Token, argument_tokens, file_tokens
from mlpes.runtime.errors import InputError


def parse(arguments: Sequence[str]) -> Run:
    """Read input files and keywords. Keywords on the command line override those in a file."""
    tokens, input_files = _gather(arguments)
    task, tokens, notes = _choose_task(tokens)
    known = keywords_of(task)
    given: dict[str, Token] = {}
    for token in tokens:
        if (
            token.value is None
            and task.subject
            and token.key.lower() not in known
            and task.subject not in given
        ):
            token = replace(token, key=task.subject, value=token.key)
        keyword = known.get(token.key.lower())
        if keyword is None:
            notes.append(_excuse(token, task))
            continue
        earlier = given.get(keyword.name)
        if earlier and earlier.path == token.path and earlier.value != token.value:
            notes.append(f"{keyword.name} is given twice; the last value holds.")
        given[keyword.name] = token
    values = {name: _value(known[name.lower()], token) for name, token in given.items()}
    given = {name: token for name, token in given.items() if values[name] is not False}
    for alternatives in task.required:
        if not any(name in given for name in alternatives.split("|")):
            wanted = " or ".join(f"{name}=" for name in alternatives.split("|"))
            raise InputError(f"{task.name} needs {wanted}", input_files[0] if input_files else None)
    return Run(task, given, values, input_files, notes)


def _gather(arguments: Sequence[str]) -> tuple[list[Token], list[str]]:
    """All tokens, those of files first, and the names of those files."""
    typed = argument_tokens(arguments)
    from_files: list[Token] = []
    from_line: list[Token] = []
    input_files = []
    has_subject = any(tasks()[token.key.lower()].subject for token in typed if _names_task(token))
    for argument in typed:
        word = argument.key if argument.value is None else f"{argument.key}={argument.value}"
        opener = next((task for task in tasks().values() if word.lower().endswith(task.opens)), None)
        if has_subject or argument.key.lower() in all_keywords() or _names_task(argument):
            from_line.append(argument)
        elif opener and opener.subject:
            from_line += [Token(opener.name), Token(opener.subject, word)]
        elif os.path.exists(word) and not os.path.isdir(word):
            from_files += file_tokens(word)
            input_files.append(word)
        elif argument.value is None and (os.sep in word or word.lower().endswith((".inp", ".in", ".txt"))):
            raise InputError("no such input file", word)
        else:
            from_line.append(argument)
    return from_files + from_line, input_files


def _names_task(token: Token) -> bool:
    return token.key.lower() in tasks() and (token.value or "true").lower() in ("true", "false")


def _choose_task(tokens: list[Token]) -> tuple[ProgramTask, list[Token], list[str]]:
    """The task, the other tokens and notes for the report."""
    last = {token.key.lower(): token for token in tokens if _names_task(token)}
    named = {name: token for name, token in last.items() if (token.value or "").lower() != "false"}
    others = [token for token in tokens if not _names_task(token)]
    if len(named) > 1:
        named.pop("usemlmodel", None)  # Any task that reads a model does what this flag says.
    if not named:
        for token in others:
            if token.key.lower() not in all_keywords() and not mlatom_keywords.reason(
                mlatom_keywords.NO_EFFECT, token.key
            ):
                raise _unknown(token)
        names = ", ".join(task.name for task in tasks().values())
        raise InputError(f"no task is given; expected one of {names}", tokens[0].path if tokens else None)
    for name in named:
        task = tasks()[name]
        rest = [token for other, token in named.items() if other != name]
        if all(token.key.lower() in keywords_of(task) for token in rest):
            unused = name != "usemlmodel" and "usemlmodel" in last and "mlmodelin" not in keywords_of(task)
            return task, others + rest, [f"useMLmodel has no effect beside {task.name}."] * unused
    first, second, *_ = named.values()
    raise second.error(f"{first.key} and {second.key} are both tasks; give one task a run")


def _excuse(token: Token, task: ProgramTask) -> str:
    """The note for a keyword that the task can do without. Any other is an error."""
    if cause := mlatom_keywords.reason(mlatom_keywords.NO_EFFECT, token.key):
        return f"{token.key} has no effect: {cause}."
    keyword = all_keywords().get(token.key.lower())
    if keyword is None:
        raise _unknown(token, task)
    if keyword.harmless:
        _value(keyword, token)
        source = "; a saved model brings its own settings" if "MLmodelIn" in task.required else ""
        return f"{keyword.name} has no effect on {task.name}{source}."
    owners = ", ".join(other.name for other in tasks().values() if token.key.lower() in keywords_of(other))
    raise token.error(f"{keyword.name} does not apply to {task.name}; it belongs to {owners}")


def _unknown(token: Token, task: ProgramTask | None = None) -> InputError:
    from difflib import get_close_matches

    if subject := mlatom_keywords.reason(mlatom_keywords.NOT_DONE, token.key):
        return token.error(f"{token.key} is MLatom's keyword for {subject}, which mlpes does not do")
    if token.key.lower() in tasks():
        return token.error(f"{token.key} is a task and takes no value")
    likely: Mapping[str, Keyword | ProgramTask] = keywords_of(task) if task else tasks()
    everything: Mapping[str, Keyword | ProgramTask] = {**all_keywords(), **tasks()}
    for pool, cutoff in ((likely, 0.75), (everything, 0.6)):
        for nearest in get_close_matches(token.key.lower(), pool, 1, cutoff):
            return token.error(f"unknown keyword {token.key[:60]!r}; did you mean {pool[nearest].name}?")
    hint = "comments start with #, and names with spaces need quotes" if token.path else "nor is it a file"
    return token.error(f"unknown keyword {token.key[:60]!r} ({hint}); see mlpes --help")


def _value(keyword: Keyword, token: Token) -> object:
    kind = keyword.kind
    if token.value is None and kind is FLAG:
        return True
    if not token.value:
        raise token.error(f"{keyword.name} needs a value: {keyword.name}={kind.placeholder or 'true'}")
    try:
        return kind.parse(token.value)
    except InputError as error:
        raise token.error(f"{keyword.name}: {error}") from None
    except ValueError:
        raise token.error(f"{keyword.name}={token.value[:60]}: expected {kind.expected}") from None

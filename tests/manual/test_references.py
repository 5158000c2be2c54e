"""What the pages name in their running text exists."""

import re
from pkgutil import resolve_name

import pytest
from manual.reader import FENCE, PAGES, ROOT, check_named_things

import mlpes
from mlpes.cli.table import all_keywords, examples

PLACEHOLDERS = ("mlpes input.inp", "mlpes --help")
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def prose(page):
    return FENCE.sub("", page.read_text())


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


@pages
def test_named_files_exist(page):
    names = re.findall(r"(?<![\w/])((?:benchmarks|examples|inputs|mlpes|tests)/[\w/.]*\w)", page.read_text())
    assert [name for name in names if not (ROOT / name).exists()] == []


@pages
def test_commands_in_the_text_parse(page, terminal):
    for name in examples():
        terminal(f"mlpes example {name}")
    for span in spans(page):
        if re.match(r"(mlpes|pip|pytest) |python \w+/", span) and not span.startswith(PLACEHOLDERS):
            check_named_things(span)
        elif re.match(r"(benchmarks|examples)/\w+\.py ", span):
            check_named_things(f"python {span}")


@pages
def test_python_names_and_keywords_in_the_text_exist(page):
    for span in spans(page):
        if name := re.match(r"mlpes(\.(?!json)\w+)+", span):
            resolve_name(name[0])
        # A capital inside a name tells a keyword from a Python argument.
        for keyword in re.findall(r"(?<![\w.])([A-Za-z]+[A-Z][A-Za-z]*)=", span):
            assert keyword.lower() in all_keywords(), span


def test_the_python_page_lists_every_public_name():
    text = (ROOT / "docs" / "python.md").read_text()
    assert [name for name in mlpes.__all__ if not re.search(rf"`(mlpes\.)?{name}\b", text)] == []

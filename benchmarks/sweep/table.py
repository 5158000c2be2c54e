"""The sweep's results as a Markdown table."""

from sweep.cases import MOLECULES, SIZES, Case

LETTERS = {"MLatomF": "F", "mlatom": "M", "scikit-learn": "S", "qmllib": "Q", "sGDML": "G"}


def short(number):
    return f"{float(f'{number:.2g}'):g}" if number < 10 else f"{number:.0f}"


def comparison(result):
    """The speed-up over the fastest peer, or else the share of the time that the arithmetic needs."""
    if result["peers"]:
        name, peer = min(result["peers"].items(), key=lambda item: item[1]["seconds"])
        ratio = peer["seconds"] / result["seconds"]
        text = f"{'>' * peer['stopped']}{short(ratio)}x {LETTERS[name]}"
        return f"**{text}**" if ratio < 2 else text
    return f"{short(100 * result['limit'] / result['seconds'])} %" if result["limit"] else ""


def cell(result, separator="<br>"):
    parts = f"{short(result['seconds'])} s", f"{result['megabytes']:.0f} MB", comparison(result)
    return separator.join(filter(None, parts))


def table(rows, results):
    """`results` are keyed by title, interface and case."""
    cases = [Case(atoms, size) for size in SIZES for atoms in MOLECULES]
    lines = [
        ["Task", "Through", *(f"{case.size}, {case.atoms}" for case in cases)],
        ["---"] * (2 + len(cases)),
    ]
    for row in rows:
        found = (results.get((row.title, row.interface, str(case))) for case in cases)
        lines.append([row.title, row.interface, *(cell(result) if result else "" for result in found)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)

"""Writing a ready input and its data."""

import os
from pathlib import Path

import mlpes
from mlpes.cli.run import Run
from mlpes.cli.table import examples
from mlpes.runtime.files import atomic_write


def write_example(run: Run) -> None:
    example = examples().get((run["exampleName"] or "").lower().removesuffix(".inp"))
    if example is None:
        names = ", ".join(example.name for example in examples().values())
        raise run.error("exampleName", f"example needs one of these names: {names}")
    folder = Path(mlpes.__file__).parent / "data"
    contents = {name: (folder / source).read_bytes() for name, source in example.files.items()}
    # Examples share data, so a copy that is already there is no clash.
    missing = [
        name for name in contents if not os.path.isfile(name) or Path(name).read_bytes() != contents[name]
    ]
    for name in missing:
        run.claim(name)
    for name in missing:
        with atomic_write(name, "wb") as stream:
            stream.write(contents[name])
    run.results["files"] = list(contents)
    run.say(f"Wrote {', '.join(contents)}. Run it with: mlpes {next(iter(contents))}")

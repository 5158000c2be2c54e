"""The task that writes ready inputs."""

from mlpes.cli.declare import TEXT, Keyword, ProgramTask

TASKS = (
    ProgramTask(
        "example",
        "`example NAME` writes a ready input and its data into the current folder.",
        "example:write_example",
        keywords=(Keyword("exampleName", TEXT, "The example; the name may also stand alone."),),
        subject="exampleName",
    ),
)

"""Runs a subcommand in this process, on objects that a test gives."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from extender.cli.main import main
from tests.lab.objects import make_list


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def numafit(*words):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
    return Result(status, out.getvalue(), err.getvalue())


def saved(path, value):
    """A list stands for a List of objects."""
    path.write_text(json.dumps(make_list(value) if isinstance(value, list) else value))
    return path

"""Runs a command inside the test's own process, which saves the start of Python and gRPC."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest

from swarmlens.cli import main


def run(*arguments, check=False):
    words, out, err = ["swarmlens", *map(str, arguments)], io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", words),
        patch.dict(os.environ),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    assert not (check and ended.value.code), err.getvalue()
    return CompletedProcess(words, ended.value.code or 0, out.getvalue(), err.getvalue())


def json_lines(*arguments):
    return list(map(json.loads, run(*arguments, "--json", check=True).stdout.splitlines()))


def failure(*arguments):
    """The last line of a command that must fail cleanly."""
    done = run(*arguments)
    assert done.returncode != 0
    return done.stderr.splitlines()[-1]

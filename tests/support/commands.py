"""The command line in this process, which is quicker than starting it."""

import csv
import io
import json
import logging
import os
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from deixis_server.cli.main import app, main
from tests.support.processes import environment


def deixis_in_process(*words, cwd=".", **settings):
    """Gives what `processes.deixis` does, except for what libraries print from C."""
    arguments = ["deixis", *map(str, words)]
    with (
        patch.object(sys, "argv", arguments),
        patch.dict(os.environ, environment(**settings), clear=True),
        chdir(cwd),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        patch.object(logging.root, "handlers", []),  # So that the command sets up its own log.
        pytest.raises(SystemExit) as ended,
    ):
        main()
    code = ended.value.code or 0
    if isinstance(code, str):
        print(code, file=err)
        code = 1
    return CompletedProcess(arguments, code, out.getvalue(), err.getvalue())


def command(*words, **variables):
    """It must succeed. An error is raised as it is."""
    variables = dict.fromkeys(("DEIXIS_LLM_URL", "DEIXIS_LLM_KEY")) | variables
    done = CliRunner().invoke(app, list(map(str, words)), env=variables, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def answer(*words, **variables):
    return json.loads(command(*words, "--json", **variables).stdout)


def json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))

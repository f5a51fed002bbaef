"""Printing never changes a command's exit status."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from zoo import xgb

COMMAND = [sys.executable, "-m", "boxwood", "attack", "model.json", "rows.csv"]


@pytest.fixture(autouse=True)
def files(boxwood):
    table = pd.DataFrame({"Δt": range(40)}, dtype=float)
    xgb().fit(table, table["Δt"] > 20).save_model("model.json")
    table[:3].to_csv("rows.csv", index=False)


def test_a_narrow_code_page():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    text, document = (
        subprocess.run([*COMMAND, *more], env=environment, capture_output=True, check=True).stdout
        for more in ([], ["--json"])
    )
    assert rb"\u0394t" in text
    assert json.loads(document)["rows"][0]["changes"][0]["column"] == "Δt"


@pytest.mark.skipif(sys.platform == "win32", reason="closes a POSIX pipe")
def test_a_reader_that_has_left():
    with subprocess.Popen(COMMAND, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0

"""Citing, reporting and removing the individual records of CSV and JSON Lines files."""

import pytest

from gatekeeper.cli import main
from gatekeeper.errors import InputError


def test_ask_command_cites_exact_csv_row(tmp_path, capsys):
    rows = "".join(f"SW-{row:04},{row * 3}\n" for row in range(2, 60))
    (path := tmp_path / "assets.csv").write_text(f"Asset,Price\n{rows}")
    main(["ask", "What is the price of SW-0040?", str(path), "--index", str(tmp_path / "index")])
    assert f"[1] {path}, row 40" in capsys.readouterr().out


def test_index_command_reports_partially_read_file(tmp_path, capsys):
    (path := tmp_path / "a.jsonl").write_text('{"port": 1}\n{broken\n')
    assert main(["index", str(path), "--index", str(tmp_path / "index")]) == 1
    stdout, stderr = capsys.readouterr()
    assert f"Cannot read part of {path}: line 2" in stderr
    assert "1 failed (1 only in part)" in stdout


def test_remove_single_record_raises_input_error(keeper, tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"id": "a1", "text": "Returns take a week."}\n')
    keeper.add(path)
    with pytest.raises(InputError, match="cannot be removed by itself"):
        keeper.remove(f"{path}#a1")
    assert keeper.status().documents == 1

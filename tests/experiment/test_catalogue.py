import json
from pathlib import Path

import labeldist as ld
from labeldist.cli import main


def test_the_manuals_table_is_current(capsys):
    assert main(["methods", "--markdown"]) == 0
    page = Path(__file__).parents[2] / "docs" / "methods.md"
    assert page.read_text("utf-8") == capsys.readouterr().out, (
        "Run: labeldist methods --markdown > docs/methods.md"
    )


def test_every_method_is_listed(capsys):
    assert main(["methods"]) == 0
    lines = capsys.readouterr().out.splitlines()
    listed = {line.strip().split("  ")[0].split(" (")[0] for line in lines if line.startswith("  ")}
    assert listed >= {"auto", "dram", "maxent", *ld.published.names()}


def test_one_method_shows_its_source_and_settings(capsys):
    assert main(["methods", "dram_ln", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["name"], found["settings"]["n_components"]) == ("DRAM-LN", 3)
    assert "Lu & Jia" in found["citation"]


def test_a_mistyped_name_gets_the_nearest(capsys):
    assert main(["methods", "GLEE"]) == 2
    assert "Did you mean 'GLLE'" in capsys.readouterr().err

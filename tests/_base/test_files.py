import pytest

from labeldist import InputError
from labeldist._base.files import check_output, replacing


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path) as draft:  # noqa: PT012
        draft.write_text("half")
        raise ZeroDivisionError
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_an_input_is_recognised_through_a_link(tmp_path):
    (tmp_path / "in.csv").write_text("data")
    (tmp_path / "out.csv").symlink_to(tmp_path / "in.csv")
    with pytest.raises(InputError, match="also an input"):
        check_output(tmp_path / "out.csv", [tmp_path / "in.csv"])

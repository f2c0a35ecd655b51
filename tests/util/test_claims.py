import errno
import os
import shutil
from pathlib import Path

import pytest

from rsedge.errors import InputError, RsedgeError
from rsedge.synthetic import write_clip, write_dataset
from rsedge.util.claims import Claim
from rsedge.util.files import write_atomically

A, B = Path("a.csv"), Path("b.mp4")


@pytest.fixture(autouse=True, params=["with attributes", "memory card"])
def here(request, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.chdir(tmp_path)
    for name in ("setxattr", "getxattr") if request.param == "memory card" else ():
        monkeypatch.setattr(os, name, refuse)


def make(*paths, content=b"made", **options):
    with Claim(paths, **options) as claim:
        claim.clear()
        for path in claim.paths.values():
            write_atomically(path, content)
    return [path.name for path in claim.paths.values()]


def test_its_own_output_is_replaced_until_somebody_changes_it():
    make(A)
    make(A, content=b"again")
    with A.open("ab") as file:
        file.write(b", corrected by hand")

    with pytest.raises(InputError, match=r"a\.csv is there already.*--overwrite"):
        make(B, A)

    assert A.read_bytes() == b"again, corrected by hand" and not B.exists()
    make(A, overwrite=True)
    assert A.read_bytes() == b"made"


def test_live_runs_keep_each_other_and_number_their_files_together():
    names = [make(A, live=True), make(A, B, live=True), make(B, A, live=True)]

    assert names == [["a.csv"], ["a-2.csv", "b-2.mp4"], ["b-3.mp4", "a-3.csv"]]
    with pytest.raises(InputError, match="--overwrite"):
        make(A)
    assert make(A, live=True, overwrite=True) == ["a.csv"]


def test_a_flight_that_replaces_an_output_of_files_is_kept_from_then_on():
    make(A)

    assert [make(A, live=True), make(A, live=True)] == [["a.csv"], ["a-2.csv"]]


@pytest.mark.parametrize("options", [{}, {"live": True}, {"overwrite": True}])
def test_of_two_runs_that_start_together_the_second_is_refused(options):
    first, second = Claim([A], **options), Claim([B, A], **options)

    with first, pytest.raises(InputError, match="Another run is writing"), second:
        pass

    assert list(Path().iterdir()) == []


def test_a_file_that_appears_while_the_run_waits_is_kept():
    claim = Claim([A])
    A.write_text("mine")

    with pytest.raises(InputError, match="there already"), claim:
        pass

    assert A.read_text() == "mine"
    with pytest.raises(InputError, match="there already"):
        Claim([A])


def test_no_file_of_the_last_run_outlasts_the_start_of_the_next():
    crops = Path("crops")
    with Claim([A], folders={crops: None}) as claim, claim.member(crops / "1.jpg"):
        for path in A, crops / "1.jpg":
            path.write_text("old")

    with Claim([A], folders={crops: None}) as claim:
        claim.clear()
        assert A.read_text() == "" and list(crops.iterdir()) == []

    assert not A.exists()


def test_a_folder_that_is_removed_is_an_error_even_if_it_is_made_again():
    with pytest.raises(RsedgeError, match="folder out was removed"), Claim([Path("out/a.jpg")]):
        shutil.rmtree("out")
        write_atomically(Path("out/a.jpg"), b"new")


def test_synthetic_data_replaces_only_its_own():
    for _ in range(2):
        write_clip("own.mp4", frames=1, hw=(64, 64))
        write_dataset("set", train=1, val=0, hw=(64, 64))
    for path in B, Path("set/labels/train/00000.txt"):
        path.write_text("mine")

    with pytest.raises(InputError, match="there already"):
        write_clip(B, frames=1, hw=(64, 64))
    with pytest.raises(InputError, match="there already"):
        write_dataset("set", train=1, val=0, hw=(64, 64))
    assert B.read_text() == "mine"

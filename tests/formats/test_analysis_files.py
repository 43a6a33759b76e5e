import errno
import gzip
import json
import zlib
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bids_app import InputError
from bids_app.formats.analysis import file_label
from bids_app.formats.checksums import crc32
from bids_app.formats.files import atomic
from bids_app.formats.publishing import drafting
from bids_app.formats.scraps import writing_to
from bids_app.formats.tables import read_table, write_table

HOSTILE = ["=1+1", "'=1", "'plain", "@a", "-1", "007", "NA", 'a"b', "a\tb", "é<b>", "None"]


def test_users_text_comes_back_as_written_and_is_never_a_formula(tmp_path):
    write_table(tmp_path, "balance", pd.DataFrame({"sample": HOSTILE}), ["female", "male"])
    assert list(read_table(tmp_path, "balance")["sample"]) == HOSTILE
    lines = (tmp_path / "balance.tsv").read_text().splitlines()
    assert not any(line.startswith(tuple("=+-@")) for line in lines)
    assert list(json.loads((tmp_path / "balance.json").read_text())) == lines[0].split("\t")


@given(st.text(min_size=1), st.text(min_size=1))
def test_file_labels_are_safe_and_distinct(first, second):
    assert file_label(first).replace("-", "").replace("_", "").isalnum()
    assert (file_label(first) == file_label(second)) == (first == second)


def test_a_full_disk_leaves_the_earlier_file_and_names_it(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text("earlier")
    with pytest.raises(OSError, match=r"table\.tsv") as caught, atomic(path) as partial:
        partial.write_text("hal")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert caught.value.filename == str(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        (path.name, "earlier")
    ]


def test_a_rerun_replaces_our_files_and_keeps_the_users(tmp_path):
    folder = tmp_path / "main"
    with drafting(folder) as draft:
        (draft / "old.tsv").touch()
    (folder / "notes.txt").touch()
    with pytest.raises(RuntimeError), drafting(folder) as draft:
        (draft / "half.tsv").touch()
        raise RuntimeError
    assert {path.name for path in folder.glob("[!.]*")} == {"old.tsv", "notes.txt"}
    with drafting(folder) as draft:
        (draft / "new.tsv").touch()
    assert {path.name for path in folder.glob("[!.]*")} == {"new.tsv", "notes.txt"}


def test_a_second_job_on_one_analysis_is_refused(tmp_path):
    with drafting(tmp_path / "main") as draft:
        (draft / "first.tsv").touch()
        with ThreadPoolExecutor() as other, pytest.raises(InputError, match="Another job"):
            other.submit(drafting(tmp_path / "main").__enter__).result()
    assert (tmp_path / "main" / "first.tsv").exists()


def test_scraps_go_and_a_live_runs_unfinished_file_stays(tmp_path):
    (tmp_path / "deep").mkdir()
    scrap = tmp_path / "deep/.partial-0123abcd-x.tsv"
    with writing_to([tmp_path]), atomic(tmp_path / "deep/live.tsv") as partial:
        partial.touch()
        scrap.touch()
        with writing_to([tmp_path]):
            assert partial.exists() and not scrap.exists()


def test_a_checksum_is_that_of_the_unpacked_content(tmp_path):
    content = bytes(range(256)) * 9000
    (tmp_path / "a.nii").write_bytes(content)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(content))
    assert crc32(tmp_path / "a.nii") == crc32(tmp_path / "a.nii.gz") == f"{zlib.crc32(content):08x}"

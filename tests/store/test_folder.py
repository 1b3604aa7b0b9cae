"""What is on disk, and what happens when it is not as we left it."""

import errno
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import risksweep
from risksweep import InputError
from risksweep_orchestrator.store.folder import Folder
from support import assert_same_rows, spec, sweep


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_every_parquet_file_states_its_format():
    sweep(spec(), out="out")
    files = list(Path("out").rglob("*.parquet"))
    assert {file.name for file in files} > {"plan.parquet", "results.parquet", "curves.parquet"}
    assert {pq.read_schema(file).metadata[b"risksweep.format"] for file in files} == {b"1"}


@pytest.mark.parametrize("pattern", ["plan.parquet", "parts/*"])
def test_a_newer_format_is_refused_untouched(pattern):
    sweep(spec(), out="out")
    path = next(Path("out").glob(pattern))
    table = pq.read_table(path)
    pq.write_table(table.replace_schema_metadata({"risksweep.format": "2"}), path)
    before = contents("out")
    with pytest.raises(InputError, match=r"has format 2.*upgrade risksweep"):
        sweep(spec(data={"noise": 1}), out="out")
    assert contents("out") == before


def test_a_truncated_part_is_named_and_can_be_replaced():
    whole = sweep(spec(), out="out").results
    part = next(Path("out/parts").iterdir())
    part.write_bytes(part.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{part.name} cannot be read.*delete it"):
        sweep(spec(), out="out")
    part.unlink()
    assert_same_rows(sweep(spec(), out="out").results, whole)


def test_a_half_written_part_is_never_read():
    whole = sweep(spec(), out="out").results
    leftover = Path("out/parts/.unfinished-0")
    leftover.write_bytes(b"PAR1")
    assert_same_rows(risksweep.load("out").results, whole)
    sweep(spec(), out="out")
    assert not leftover.exists()


def test_a_full_disk_leaves_what_was_stored(monkeypatch):
    sweep(spec(), out="out")
    before = contents("out")

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space left on device"):
        sweep(spec(data={"noise": 1}), out="out")
    assert contents("out") == before


def test_a_second_run_in_the_same_folder_is_refused():
    with Folder(Path("out")).locked(), pytest.raises(InputError, match="in use by another run"):
        sweep(spec(), out="out")


def test_a_users_own_files_are_not_overwritten():
    Path("report.html").write_text("mine")
    with pytest.raises(InputError, match=r"would overwrite its report\.html"):
        sweep(spec(), out=".")
    with pytest.raises(InputError, match="is a file"):
        sweep(spec(), out="report.html")
    assert contents(".") == {Path("report.html"): b"mine"}


def test_loading_what_is_no_sweep():
    with pytest.raises(InputError, match="holds no sweep"):
        risksweep.load("nowhere")

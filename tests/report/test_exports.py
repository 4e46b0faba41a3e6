import csv
import itertools
import json
import zipfile
from collections import defaultdict

import pytest

from loadscope._base.errors import InputError
from loadscope._capture.reader import read_run
from loadscope._capture.readings import Sample
from loadscope._capture.records import Failure, FailureKind, ModelCard, Outcome
from loadscope._capture.watching import LogLine
from loadscope._capture.writer import write_run
from loadscope._plan.options import LoadMode
from loadscope._report.bundle import prepare_report
from loadscope._report.table import export_csv
from loadscope._report.trace import export_trace
from tests.support.runs import comparison_of, make_run, recorded, row


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_report_replaces_an_earlier_one_until_its_story_is_written(tmp_path):
    report = prepare_report(make_run(), lambda _: b"")
    report.write(tmp_path)
    markdown, *_ = report.write(tmp_path)
    story = report.markdown.replace("Measured by", "It got slow on Monday.\n\nMeasured by")
    markdown.write_text(story, encoding="utf-8")
    with pytest.raises(InputError, match="did not write"):
        report.write(tmp_path)
    assert markdown.read_text(encoding="utf-8") == story


def test_a_report_does_not_replace_a_run_that_someone_sent(tmp_path):
    write_run(make_run().records, tmp_path / "run.loadscope.zip")
    with pytest.raises(InputError, match="would be lost"):
        prepare_report(make_run(), lambda _: b"").write(tmp_path)


def test_the_picture_is_drawn_from_the_redacted_run_that_the_archive_holds(tmp_path):
    run = make_run(path="/home/zelda/m.gguf")
    report = prepare_report(run, lambda redacted: redacted.latest(ModelCard).path.encode())
    _, picture, archive = report.write(tmp_path)
    assert picture.read_bytes() == b"~/m.gguf"
    assert read_run(archive).latest(ModelCard).path == "~/m.gguf"
    assert run.latest(ModelCard).path == "/home/zelda/m.gguf"


def test_a_comparisons_report_is_redacted_and_holds_a_run_for_each_row(tmp_path):
    failed = Failure(FailureKind.READ, "Cannot read /home/zelda/m.gguf.", "")
    comparison = comparison_of(row([1]), row([1], failed=failed, mode=LoadMode.DIO))
    report = prepare_report(comparison, lambda redacted: redacted.rows[1].error.encode())
    archive = report.write(tmp_path)[-1]
    assert "zelda" not in report.markdown + report.picture.decode()
    assert zipfile.ZipFile(archive).namelist() == ["row-1.loadscope", "row-2.loadscope"]


def test_the_csv_has_a_row_for_each_sample_and_leaves_unknowns_empty(tmp_path):
    run = recorded("healthy")
    export_csv(run, tmp_path / "run.csv")
    rows = rows_of(tmp_path / "run.csv")
    assert [int(each["rss_bytes"]) for each in rows] == [s.host.rss_bytes for s in run.all(Sample)]
    assert {each["commit_bytes"] for each in rows} == {""}
    assert "upload" in {each["phase"] for each in rows}
    landed = [int(value) for name, value in rows[-1].items() if name.endswith("landed_bytes")]
    assert sum(landed) == run.latest(Outcome).bytes_loaded


def test_text_that_looks_like_a_formula_stays_text_in_a_csv(tmp_path):
    failed = Failure(FailureKind.OTHER, '=SUM(1,"2")', "")
    export_csv(comparison_of(row([1, 2, 6]), row([1], failed=failed)), tmp_path / "rows.csv")
    good, bad = rows_of(tmp_path / "rows.csv")
    assert (good["seconds"], good["seconds_low"], good["seconds_high"]) == ("2", "1", "6")
    assert bad["error"] == '\'=SUM(1,"2")'


def test_the_trace_has_every_tensor_and_no_track_overlaps(tmp_path):
    run = recorded("healthy")
    run.add(LogLine(1.0, "/home/zelda/m.gguf"))
    export_trace(run, tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    tensors = [event["name"] for event in events if event.get("cat") == "tensor"]
    assert sorted(tensors) == sorted(tensor.name for tensor in run.layout.tensors)
    assert "~/m.gguf" in [event["name"] for event in events]
    tracks = defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        tracks[event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    for spans in tracks.values():
        assert all(first[1] <= second[0] for first, second in itertools.pairwise(sorted(spans)))


@pytest.mark.parametrize("export", [export_csv, export_trace])
def test_an_export_replaces_neither_a_model_nor_a_run(export, tmp_path):
    model, saved = tmp_path / "model", tmp_path / "saved"
    model.write_bytes(b"GGUF....")
    write_run(make_run().records, saved)
    for path in (model, saved):
        before = path.read_bytes()
        with pytest.raises(InputError, match="would be lost"):
            export(make_run(), path)
        assert path.read_bytes() == before

import json

import pytest

from crfbench.store.folder import DamagedRecord, RecordFolder, read_records


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"sizes": {}}, "sizes"),
        ({"sizes": {"train": 0, "validation": 0, "test": 10}}, "sizes"),
        ({"sizes": {"train": 9, "validation": 0, "test": -1}}, "test"),
        ({"sizes": {"train": 9, "validation": 0, "test": 0}}, "no test row"),
        ({"metrics": {"accuracy": 7}}, "accuracy is 7"),
        ({"metrics": {"log_loss": -1}}, "log_loss is -1"),
        ({"task": "regression", "metrics": {"r2_macro": 1.5}}, "r2_macro is 1.5"),
        ({"error": "No."}, "failed"),
        ({"seconds": {"fit": -1}}, "fit"),
        ({"curve": {"epoch": [1, 2], "loss": [1]}}, "curve"),
        ({"jackknife": {"blocks": 20, "shifts": {"accuracy": [0.1]}}}, "20 shifts"),
        ({"jackknife": {"blocks": 1, "shifts": {"accuracy": [0] * 20}}}, "single block"),
    ],
)
def test_a_record_with_an_impossible_value_is_named(make_record, tmp_path, damage, cause):
    (tmp_path / "odd.json").write_text(json.dumps(json.loads(make_record().as_line()) | damage))
    with pytest.raises(DamagedRecord, match=rf"odd\.json is damaged.*{cause}"):
        read_records([tmp_path])


def test_hidden_files_and_folders_are_skipped_unless_named(make_record, tmp_path):
    folder = tmp_path / ".results"
    record = RecordFolder(folder).put(make_record())
    (folder / "._x.json").write_bytes(b"\x00\x05\x16\x07Mac OS X")
    (folder / ".editor").mkdir()
    (folder / ".editor" / "settings.json").write_text("{}")
    assert [found.key for found in read_records([folder])] == [record.key]

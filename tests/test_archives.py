import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from shapes import same_fit

import napari_ssm as ssm

STORED = Path(__file__).parent / "stored"


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def test_a_fit_comes_back_whole(fitted, tmp_path):
    ssm.save_fit(fitted, tmp_path / "a.ssmfit")
    back = ssm.load_fit(tmp_path / "a.ssmfit")
    assert same_fit(back, fitted) and back.model == fitted.model and back.scan == fitted.scan


def test_files_of_format_1_still_open_and_edit():
    model, fit = ssm.load_model(STORED / "v1.ssm"), ssm.load_fit(STORED / "v1.ssmfit")
    assert fit.table() == json.loads((STORED / "v1.json").read_text())
    assert (len(fit.pins), len(fit.edits.painted), len(fit.edits.starts)) == (1, 1, 1)
    scan = ssm.read_volume(STORED / "v1.nii.gz")
    assert ssm.fit_model(model, scan).quality["Pea"].status == "ok"
    assert not ssm.Editor(model, scan, fit).reset("Pea").edits


def test_damaged_newer_and_mistaken_files_are_refused(model_file, tmp_path):
    (tmp_path / "cut.ssm").write_bytes(model_file.read_bytes()[:5000])
    with pytest.raises(ssm.SsmError, match=r"cut.ssm: damaged"):
        ssm.load_model(tmp_path / "cut.ssm")
    newer = rewritten(
        model_file,
        tmp_path / "new.ssm",
        lambda _, raw: raw.replace(b'"version": ', b'"version": 9'),
    )
    with pytest.raises(ssm.SsmError, match="Upgrade"):
        ssm.load_model(newer)
    with pytest.raises(ssm.SsmError, match="not a napari-ssm fit"):
        ssm.load_fit(model_file)


def test_a_pickled_array_is_not_loaded(model_file, tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object))
    path = rewritten(
        model_file,
        tmp_path / "a.ssm",
        lambda name, raw: pickled.getvalue() if name == "0.npy" else raw,
    )
    with pytest.raises(ssm.SsmError, match="pickle"):
        ssm.load_model(path)

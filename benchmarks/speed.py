"""A whole-head fit through the API and the command, beside a peer in the same run."""

import os
import tempfile

import numpy as np
from common import cases, process, table, timed

import napari_ssm as ssm


def run(given):
    scan = sorted((given.data / "deep-brain" / given.split / "images").iterdir())[0]
    rows = {}
    with tempfile.TemporaryDirectory() as out:
        fit = ("-m", "napari_ssm", "fit", scan, "-o")
        for title, words in {
            "`import napari_ssm`": lambda _: ("-c", "import napari_ssm"),
            "`napari-ssm --help`": lambda _: ("-m", "napari_ssm", "--help"),
            "`napari-ssm fit`, one brain": lambda n: (*fit, f"{out}/{n}"),
        }.items():
            rows[title] = np.median([process(*words(n)) for n in range(5)], axis=0)
        os.environ["NUMBA_CACHE_DIR"] = f"{out}/kernels"
        rows["The same brain, on the first run after installing"] = process(*fit, f"{out}/first")
        del os.environ["NUMBA_CACHE_DIR"]
        if given.ants:
            rows["ANTs label fusion, the same brain"] = process(
                given.ants, given.data / "deep-brain/train", out, scan
            )
    heads = {"head": [ssm.read_volume(ssm.sample_scan())] * 5, "brain": [ssm.read_volume(scan)] * 5}
    crops = [volume for _, volume, _ in cases(given, "hippocampus")]
    for title, name, volumes in (
        ("`fit_model` to labels, the same brain", "deep-brain", heads["brain"]),
        ("`fit_model` to labels, Colin27", "deep-brain", heads["head"]),
        ("`fit_model` to labels, a hippocampus crop", "hippocampus", crops),
    ):
        model = ssm.load_model(name)
        times = [timed(lambda v=v, m=model: ssm.fit_model(m, v).labels) for v in volumes]
        rows[title] = (*np.median(times, axis=0), np.nan)
    peer = rows.get("ANTs label fusion, the same brain", [np.nan] * 3)[1]
    cells = [
        [
            title,
            f"{wall:.2f}",
            f"{cpu:.2f}",
            f"{mb:.0f}" if "brain" in title and mb > 0 else "",
            f"{peer / cpu:.0f}" if "brain" in title else "",
        ]
        for title, (wall, cpu, mb) in rows.items()
    ]
    table(["Work", "Seconds", "CPU seconds", "Peak MB", "ANTs' CPU time over this"], cells)

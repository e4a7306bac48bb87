"""Small valid files for each parser of the project's own, written without the project's writers.

The property tests read them back and damage them, and `benchmarks/fuzz.py` starts from them.
"""

import json
import zlib
from base64 import b64encode

import numpy as np

import napari_ssm as ssm

PYRAMID = np.array([[0, 0, 0], [0, 2, 0], [2, 2, 0], [2, 0, 0], [1, 1, 3.0]])
CELLS = [[0, 1, 2, 3], [1, 0, 4], [2, 1, 4], [3, 2, 4], [0, 3, 4]]


def words(values):
    return " ".join(map(str, np.ravel(values).tolist()))


def legacy_vtk(points, cells, version="4.2", binary=True, section="POLYGONS"):
    def block(head, values, dtype):
        body = np.asarray(values, dtype).tobytes() if binary else words(values).encode()
        return head.encode() + b"\n" + body + b"\n"

    mode, flat = "BINARY" if binary else "ASCII", np.concatenate(cells)
    raw = f"# vtk DataFile Version {version}\nSPACE=RAS\n{mode}\nDATASET POLYDATA\n".encode()
    raw += block(f"POINTS {len(points)} double", points, ">f8") + b"METADATA\nINFORMATION 0\n\n"
    if version == "4.2":
        counted = [n for cell in cells for n in (len(cell), *cell)]
        raw += block(f"{section} {len(cells)} {len(counted)}", counted, ">i4")
    else:
        ends = np.cumsum([0, *map(len, cells)])
        raw += block(f"{section} {len(ends)} {len(flat)}\nOFFSETS vtktypeint64", ends, ">i8")
        raw += block("CONNECTIVITY vtkIdType", flat, ">i4")
    if section == "CELLS":
        raw += block(f"CELL_TYPES {len(cells)}", [7] * len(cells), ">i4")
    return raw


def xml_vtk(points, cells, mode="ascii", packed=False, order="<", word="u4"):
    """`mode` is ascii, binary, or base64 or raw for appended arrays."""
    appended = bytearray()

    def array(attributes, values, dtype):
        if mode == "ascii":
            return f'<DataArray {attributes} format="ascii">{words(values)}</DataArray>'
        data = np.asarray(values, order + dtype).tobytes()
        blocks = [zlib.compress(data[at : at + 64]) for at in range(0, len(data), 64)]
        sizes = [len(blocks), 64, len(data) % 64, *map(len, blocks)] if packed else [len(data)]
        parts = [np.array(sizes, order + word).tobytes(), b"".join(blocks) if packed else data]
        stored = b"".join(parts if mode == "raw" else map(b64encode, parts))
        if mode == "binary":
            return f'<DataArray {attributes} format="binary">\n {stored.decode()}\n</DataArray>'
        appended.extend(stored)
        return f'<DataArray {attributes} format="appended" offset="{len(appended) - len(stored)}"/>'

    space = array('type="String" Name="SPACE"', list(b"RAS\0"), "u1")
    vertices = array('type="Float64" NumberOfComponents="3"', points, "f8")
    corners = array('type="Int32" Name="connectivity"', np.concatenate(cells), "i4")
    ends = array('type="Int64" Name="offsets"', np.cumsum([*map(len, cells)]), "i8")
    codec = 'compressor="vtkZLibDataCompressor"' * packed
    raw = (
        f'<VTKFile type="PolyData" byte_order="{"Big" if order == ">" else "Little"}Endian" '
        f'header_type="UInt{8 * int(word[1])}" {codec}><PolyData><FieldData>{space}</FieldData>'
        f'<Piece NumberOfPoints="{len(points)}" NumberOfPolys="{len(cells)}">'
        f"<Points>{vertices}</Points><Polys>{corners}{ends}</Polys></Piece></PolyData>"
    ).encode()
    if appended:
        raw += f'<AppendedData encoding="{mode}">_'.encode() + appended + b"\n</AppendedData>"
    return raw + b"</VTKFile>"


def landmark_files(points):
    """Each holds these RAS points, where RAS is taken for a file that does not say."""
    ras, lps = points.tolist(), (points * [-1, -1, 1]).tolist()
    listed = [{"label": "a", "position": p, "positionStatus": "defined"} for p in lps]
    markup = {"coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": listed}
    head = "# CoordinateSystem = LPS\n# columns = id,x,y,z,label,desc\n"
    return {
        "a.mrk.json": json.dumps({"markups": [markup]}),
        "a.fcsv": head + "".join(f'1,{x},{y},{z},"tip, 1",,2,0\n' for x, y, z in lps),
        "a.particles": "\n".join(map(words, ras)),
        "a.csv": "index,axis-0,axis-1,axis-2\n" + "".join(f"0,{z},{y},{x}\n" for x, y, z in ras),
        "b.csv": "Points\nL;P;S\n" + "".join(f"{x};{y};{z}\n" for x, y, z in lps).replace(".", ","),
    }


def label_tables(names):
    """Each gives these names, which have no space or quote, to their values."""
    rows = names.items()
    return {
        "dseg.tsv": "index\tname\tcolor\tfreesurfer\n"
        + "".join(f"{n}\t{name}\t#102030\t{n + 1}\n" for n, name in rows),
        "a.csv": "LabelValue,Name,Color_R,Color_G,Color_B\n"
        + "".join(f'{n},"{name}",16,32,48\n' for n, name in rows),
        "lut.txt": "# LUT\n" + "".join(f"{n} {name} 16 32 48 0\n" for n, name in rows),
        "a.label": "".join(f' {n} 16 32 48 1 1 1 "{name}"\n' for n, name in rows),
        "task.json": json.dumps({"labels": {0: "background", **names}}),
        "nnunet.json": json.dumps({"labels": {name: [n] for n, name in rows}}),
    }


def segment_layers(masks):
    """A `.seg.nrrd` with a layer for each (i, j, k) mask."""
    keys = "".join(
        f"Segment{n}_ID:=Segment_{n + 1}\nSegment{n}_Name:=part {n}\nSegment{n}_Layer:={n}\n"
        f"Segment{n}_Color:=0.2 0.4 1\nSegment{n}_LabelValue:=1\n"
        for n in range(len(masks))
    )
    return (
        "NRRD0004\ntype: uchar\ndimension: 4\nspace: right-anterior-superior\n"
        f"sizes: {words(np.shape(masks))}\nspace directions: none (1,0,0) (0,1,0) (0,0,1)\n"
        'kinds: list domain domain domain\nencoding: raw\nspace units: "mm" "mm" "mm"\n'
        f"space origin: (0,0,0)\n{keys}\n"
    ).encode() + np.asarray(masks, "u1").tobytes("F")


def _vtk_files():
    return {
        f"{version}{binary}{section}.vtk": legacy_vtk(PYRAMID, CELLS, version, binary, section)
        for version in ("4.2", "5.1")
        for binary in (False, True)
        for section in ("POLYGONS", "TRIANGLE_STRIPS", "CELLS")
    }


def _vtp_files():
    return {
        f"{mode}{packed}.vtp": xml_vtk(PYRAMID, CELLS, mode, packed)
        for mode in ("ascii", "binary", "base64", "raw")
        for packed in (False, True)
    }


def _segment_files():
    return {"a.seg.nrrd": segment_layers([np.arange(8).reshape(2, 2, 2) == n for n in (1, 6)])}


PARSERS = {
    "vtk": (ssm.read_mesh, _vtk_files),
    "vtp": (ssm.read_mesh, _vtp_files),
    "landmarks": (lambda path: ssm.read_landmarks(path, "RAS"), lambda: landmark_files(PYRAMID)),
    "tables": (ssm.read_structures, lambda: label_tables({1: "Bean", 17: "Pea"})),
    "segments": (ssm.read_labels, _segment_files),
}
"""Each parser's reading function, and what makes its files."""


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content

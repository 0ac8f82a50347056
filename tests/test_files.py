"""Files as people save them give the clean result, or a message that says how to mend them."""

import gzip
import json
import pickle
import re

import datasets
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from PIL import Image

from otshift import label_shift, load, otdd
from otshift.data.sources import stored

ROWS = 40
X = np.random.default_rng(0).normal(size=(ROWS, 3)).round(4)
LABELS = np.array(["cat", "dog", "éel"])[np.arange(ROWS) % 3]
FRAME = pd.DataFrame(X, columns=["mass", "width", "age"]).assign(label=LABELS)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
LINES = CLEAN.splitlines(keepends=True)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        content = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return path

    return save


def is_clean(dataset):
    np.testing.assert_array_equal(dataset.x, X)
    assert [dataset.classes[k] for k in dataset.y] == LABELS.tolist()


def with_line(number, text):
    return "".join([*LINES[: number - 1], text + "\n", *LINES[number - 1 :]])


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 5),
    "no last line end": CLEAN.strip(),
    "blank lines": "\n" + with_line(9, "") + "\n\n",
    "blank rows": ",,,\n" + with_line(9, ",,,") + ",,,\n",
    "a line of spaces": with_line(9, "   "),
    "title": "Animals, weighed in May\n\n" + CLEAN,
    "padded title": "Animals,,,\n,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "letter case": CLEAN.replace("label", "Label ").replace("mass", "MASS"),
    "spaces": CLEAN.replace(",", ", "),
    "minus signs": CLEAN.replace("-", "−"),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "last separator": CLEAN.replace("\n", ",\n"),
    "last separator below the header": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "index": FRAME.to_csv(),
    "index saved twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "stray spaces in labels": CLEAN.replace("cat", "cat ", 2),
    "decomposed accents": CLEAN.replace("é", "e\u0301", 2),
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_variants_of_a_csv(text, saved):
    is_clean(load(saved(text), "label"))
    assert otdd(saved(CLEAN, "clean.csv"), str(saved(text)), label="label") < 1e-5
    assert label_shift(saved(CLEAN, "clean.csv"), saved(text), label="label") < 1e-12


@pytest.mark.parametrize("name", ["a.CSV", "a.tsv.gz", "it's [1]*.csv", "year=2020/a.csv"])
def test_names_of_files(name, saved):
    saved("x,label\n1,decoy\n", "it's 1.csv")
    is_clean(load(saved(CLEAN.replace(",", "\t"), name), "label"))


def test_what_is_left_out_is_noted(saved):
    assert load(saved(CLEAN), "label").notes == ()
    assert "a saved index" in repr(load(saved(VARIANTS["index"]), "label"))
    assert "above the header" in repr(load(saved(VARIANTS["title"]), "label"))


GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",")
CAPITAL = CLEAN.replace("cat", "Cat", 1)
TEXT, DATES = (FRAME.assign(by=cell).to_csv(index=False) for cell in ("Al", "2020-01-31"))
BROKEN = {
    "decimal commas": (GERMAN, "line 2 has '0,1257' in the column 'mass'", {"decimal": ","}),
    "cp1252": (CLEAN.encode("cp1252"), "not UTF-8.*encoding='cp1252'", {"encoding": "cp1252"}),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8.*encoding='utf-16'", {"encoding": "utf-16"}),
    "letter case": (CAPITAL, "'Cat' and 'cat'.*label_text='lower'", {"label_text": "lower"}),
    "final point": (CLEAN.replace("cat", "cat.", 1), "'cat.' and 'cat'", {"label_text": "lower"}),
    "wide letters": (CLEAN.replace("cat", "ｃａｔ", 1), "and 'cat'", {"label_text": "lower"}),
    "text": (TEXT, r"'by'.*text.*drop=\['by'\]", {"drop": "by"}),
    "dates": (DATES, r"'by'.*drop=\['by'\]", {"drop": "by"}),
}
for kind, (line, problem) in {
    "spreadsheet error": ("#DIV/0!,1,2,cat", "has '#DIV/0!' in the column 'mass'"),
    "empty cell": ("1,,2,cat", "is empty in the column 'width'"),
    "infinity": ("1,2,inf,cat", "has 'inf' in the column 'age'"),
    "short row": ("1,2", "is empty in the column 'age'"),
    "repeated header": (LINES[0].strip(), "has 'mass'"),
    "no label": ("1,2,3,", "has a missing value in the column 'label'"),
    "NA for a label": ("1,2,3,NA", "has 'NA' in the column 'label'.*label_text='exact'"),
    "error for a label": ("1,2,3,#REF!", "has '#REF!' in the column 'label'"),
    "total": ("1,2,3,Total", "has 'Total'"),
}.items():
    BROKEN[kind] = with_line(7, line), f"line 7 {problem}", {"drop_incomplete": True}


@pytest.mark.parametrize(("content", "message", "mend"), BROKEN.values(), ids=BROKEN)
def test_ambiguous_files_name_the_place_and_the_option(content, message, mend, saved):
    with pytest.raises(ValueError, match=f"data.csv.*{message}") as caught:
        load(saved(content), "label")
    assert f"{next(iter(mend))}=" in str(caught.value)
    is_clean(load(saved(content), "label", **mend))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (LINES[0], "no rows"),
        (with_line(7, "1,2,3,cat,4"), "line 7 has a value in column 5"),
        (with_line(7, '1,2,3,"cat'), "line|quote"),
        (CLEAN.replace("width", "mass"), "two columns are named 'mass'"),
        (
            "Title\n\n" + with_line(3, "") + "1,x,3,cat\n",
            "line 45 has 'x'",
        ),
        (CLEAN.replace("label", "kind"), "label='label' names no column.*'kind'"),
        (CLEAN + "".join(LINES[1:]) * 1000 + "1,2\n", "line 40042 has fewer cells"),
        (CLEAN + "".join(LINES[1:]) * 1000 + "#DIV/0!,1,2,cat\n", "line 40042 has '#DIV/0!'"),
    ],
    ids=lambda value: value[-20:],
)
def test_broken_files(content, message, saved):
    with pytest.raises(ValueError, match=f"data.csv.*({message})"):
        load(saved(content), "label")


def test_headers(saved):
    bare = "".join(LINES[1:])
    is_clean(load(saved(bare), -1))
    is_clean(load(saved("0,1,2,label\n" + bare), "label"))
    np.testing.assert_array_equal(load(saved(pd.DataFrame(X).to_csv())).x, X)
    np.testing.assert_array_equal(load(saved("Title\n" + CLEAN), drop="label").x, X)
    for unclear in ("#DIV/0!,1.5,2.5,cat\n" + bare, "cat\ndog\ndog\n"):
        with pytest.raises(ValueError, match="header=True or header=False"):
            load(saved(unclear), -1)
    assert label_shift(saved("cat\ndog\n"), ["dog", "cat"], header=False) < 1e-12


def test_numbers_are_never_rounded_or_regrouped(saved):
    late = load(saved("x,label\n" + "1,a\n" * 30000 + "1.5,a\n"), "label")
    assert late.x[-1] == 1.5
    grouped = saved("x;label\n1.234,5;a\n12;a\n1.000;a\n")
    with pytest.raises(ValueError, match=r"line 2.*thousands='\.' and decimal=','"):
        load(grouped, "label")
    assert load(grouped, "label", decimal=",", thousands=".").x.ravel().tolist() == [
        1234.5,
        12,
        1000,
    ]
    for options in ({"decimal": ","}, {"decimal": ",", "thousands": "."}):
        with pytest.raises(ValueError, match=r"line 3 has '1\.5'"):
            load(saved("x;label\n2,5;a\n1.5;a\n"), "label", **options)
    assert load(saved("x,label\nTrue,a\nFALSE,a\n"), "label").x.ravel().tolist() == [1, 0]


def test_labels_become_numbers_only_if_nothing_is_lost(saved):
    labels = ["1", "1.0", "01", "1.5", "1.50", "-2", "7", "None", "2020-01-01", "1e3", "T"]
    text = "x,label\n" + "".join(f"1,{label}\n" for label in labels * 2)
    classes = load(saved(text), "label").classes
    assert set(classes) == {1, "01", 1.5, "1.50", -2, 7, "None", "2020-01-01", "1e3", "T"}
    assert load(saved("x,label\n1,TRUE\n2,false\n3,True\n"), "label").classes == (False, True)


def test_letter_case_between_two_files(saved):
    a, b = saved(CLEAN, "a.csv"), saved(CLEAN.replace("cat", "CAT"), "b.csv")
    with pytest.raises(ValueError, match="'cat' and 'CAT'"):
        label_shift(load(a, "label"), load(b, "label"))
    assert label_shift(a, b, label="label", label_text="lower") < 1e-12
    assert label_shift(a, b, label="label", label_text="exact") == pytest.approx(0.7)


def test_a_file_of_probabilities(saved):
    path = saved("cat,dog\n0.25,0.75\n1,0\n")
    assert label_shift(path, ["cat", "cat"]) == pytest.approx(0.75, abs=1e-3)
    with pytest.raises(ValueError, match="label="):
        label_shift(saved(CLEAN), path)


@pytest.mark.parametrize("name", ["data.jsonl", "data.ndjson.gz"])
@pytest.mark.parametrize("change", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")])
def test_json_lines(name, change, saved):
    is_clean(load(saved(change(FRAME.to_json(orient="records", lines=True)), name), "label"))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ('{"x": 1, "y": 1, "extra": 2}', "line 3001.*extra"),
        ('{"y": 1}', "line 3001 is empty in the column 'x'"),
        ('{"x": "high", "y": 1}', "line 3001.*high"),
        ('{"x": 1, "y": null}', "line 3001 has a missing value"),
        ('{"x": 1, "y"', "line 300[12]"),
    ],
)
def test_late_trouble_in_json_lines(last, message, saved):
    with pytest.raises(ValueError, match=message):
        load(saved('{"x": 1, "y": 0}\n' * 3000 + last + "\n", "data.jsonl"), "y")


def test_json_lines_keep_late_fractions_vectors_and_dates(saved):
    rows = [{"v": [1, 2], "x": 1, "y": "2020-01-01"}] * 3000 + [{"v": [1, 2.5], "x": 1.5, "y": 7}]
    dataset = load(saved("\n".join(map(json.dumps, rows)), "data.jsonl"), "y")
    assert dataset.x[-1].tolist() == [1, 2.5, 1.5]
    assert set(dataset.classes) == {"2020-01-01", "7"}


def test_parquet(tmp_path):
    path = tmp_path / "data.parquet"
    for frame in (
        FRAME,
        FRAME.set_axis(np.arange(ROWS)[::-1] ** 2),
        FRAME.rename_axis("id").astype({"label": "category"}),
    ):
        frame.to_parquet(path, index=True, row_group_size=7)
        is_clean(load(path, "label"))
    table = datasets.Dataset.from_dict({"v": X.astype("f4"), "label": LABELS.tolist()})
    table.class_encode_column("label").to_parquet(path)
    assert load(path, "label").classes == ("cat", "dog", "éel")
    assert load(path, "label").x.dtype == np.float32
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match=r"data\.parquet"):
        load(path, "label")


@pytest.mark.parametrize("cells", [1, 2**20], ids=["in stripes", "at once"])
def test_parquet_columns_of_every_type(cells, tmp_path, monkeypatch):
    monkeypatch.setattr("otshift.data.sources.parquet.BATCH_CELLS", cells)
    path, rows = tmp_path / "data.parquet", np.arange(5000)
    types = ("int8", "uint64", "float16", "float32", "Int32")
    frame = pd.DataFrame({name: pd.Series(rows % 100, dtype=name) for name in types})
    frame = frame.assign(large=rows + 2**40, label=LABELS[rows % 3])
    for table in (frame, frame.assign(truth=rows > 9)):
        table.to_parquet(path, row_group_size=3000)
        features = [name for name in table.columns[::-1] if name != "label"]
        dataset = load(path, "label", features=features)
        np.testing.assert_array_equal(dataset.x, table[features].to_numpy(float))
        np.testing.assert_array_equal(dataset.y, rows % 3)
    frame.loc[4000, "Int32"] = None
    frame.to_parquet(path)
    with pytest.raises(ValueError, match="row 4000 has nan in the column 'Int32'"):
        load(path, "label")
    assert len(load(path, "label", drop_incomplete=True)) == 4999


def test_numpy_files(tmp_path, monkeypatch):
    codes, archive = np.arange(ROWS) % 3, tmp_path / "data.npz"
    for arrays, options in [
        ({"x": X, "y": LABELS}, {}),
        ({"X": X.reshape(ROWS, 3, 1), "labels": codes, "classes": LABELS[:3], "ids": codes}, {}),
        (
            {"x_train": X, "y_train": LABELS, "x_test": X[:5]},
            {"label": "y_train", "features": "x_train"},
        ),
    ]:
        np.savez_compressed(archive, **arrays)
        is_clean(load(archive, **options))
    with pytest.raises(ValueError, match="'x_test' has 5"):
        load(archive, "y_train")
    np.save(tmp_path / "x.npy", X), np.save(tmp_path / "y.npy", LABELS)
    scipy.sparse.save_npz(archive, scipy.sparse.csr_array(X))
    monkeypatch.setattr(stored, "MAPPED_BYTES", 0)
    pair = str(tmp_path / "x.npy"), str(tmp_path / "y.npy")
    assert otdd(pair, (archive, LABELS)) < 1e-5
    assert label_shift(pair, tmp_path / "y.npy") < 1e-12


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.pt", "a.pkl", "pickle.npy", "pickle.npz"])
def test_nothing_is_unpickled(name, tmp_path):
    path, trap = tmp_path / name, Trap(tmp_path / "sprung")
    if name == "a.npz":
        np.savez(path, x=X, y=np.array([trap] * ROWS))
    elif name == "a.npy":
        np.save(path, np.array([trap]))
    elif name == "a.pt":
        torch.save(trap, path)
    else:
        path.write_bytes(pickle.dumps(trap))
    with pytest.raises(ValueError, match="pickle" if name[0] == "a" else "not as numpy saves it"):
        load(path)
    assert not trap.path.exists()


def test_paths_that_cannot_be_read(saved, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        otdd("absent.csv", "absent.csv")
    with pytest.raises(ValueError, match=r"\.xlsx, is not read"):
        load(saved("", "book.xlsx"))
    path = saved(CLEAN, "cut.csv.gz")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="gzip"):
        load(path, "label")
    with pytest.raises(ValueError, match="without images"):
        load(tmp_path)


def test_a_folder_of_images(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(6, 4, 5), dtype=np.uint8)
    for k, image in enumerate(pixels):
        folder = tmp_path / ("cat" if k < 4 else "dog/old")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image if k else image * np.uint16(257)).save(folder / f"{k}.PNG")
    (tmp_path / ".DS_Store").touch(), (tmp_path / "cat" / "Thumbs.db").touch()
    dataset = load(tmp_path)
    assert (dataset.classes, dataset.y.tolist()) == (("cat", "dog"), [0, 0, 0, 0, 1, 1])
    np.testing.assert_array_equal(dataset.x.reshape(6, 4, 5, 3)[..., 1], pixels)
    assert re.search("not images: 1.*Thumbs", repr(dataset))
    Image.new("RGB", (9, 9)).save(tmp_path / "cat" / "large.jpg")
    with pytest.raises(ValueError, match=r"differ in shape.*embed="):
        load(tmp_path)
    (tmp_path / "cat" / "large.jpg").write_text("broken")
    with pytest.raises(ValueError, match=r"large\.jpg' cannot be read"):
        load(tmp_path)
    assert label_shift(tmp_path, ["cat"] * 5 + ["dog"] * 2) < 1e-12


def test_classes_that_look_like_a_header_or_a_dash(saved):
    for names in (("spam", "ham"), ("+", "-")):
        path = saved("x,spam\n" + "".join(f"1,{name}\n" for name in names * 2))
        assert set(load(path, "spam", drop_incomplete=True).classes) == set(names)
    with pytest.raises(ValueError, match="line 7 has 'label'"):
        label_shift(saved(with_line(7, LINES[0].strip())), LABELS, label="label")


def test_headers_that_count_from_zero(saved):
    codes = np.arange(ROWS) % 3
    with pytest.raises(ValueError, match="header=True or header=False"):
        label_shift(saved(pd.Series(codes).to_csv(index=False)), codes)
    assert label_shift(saved(pd.Series(codes).to_csv()), codes) < 1e-12


def test_files_of_other_writers(saved, tmp_path):
    path, codes = saved(""), np.arange(ROWS) % 3
    np.savetxt(path, np.column_stack([X, codes]))
    with pytest.raises(ValueError, match="sep=' '"):
        load(path, -1)
    assert load(path, -1, sep=" ").classes == (0, 1, 2)
    np.savetxt(path, np.column_stack([X, codes]), delimiter=",", header="a,b,c,label")
    assert load(path, "label").columns == ("a", "b", "c")
    FRAME.assign(label=codes + 0.0).to_csv(path, sep=";", decimal=",", index=False)
    assert load(path, "label", decimal=",").classes == (0, 1, 2)
    (tmp_path / "parts").mkdir(), (tmp_path / "parts" / "_SUCCESS").touch()
    for start in (0, 20):
        FRAME[start : start + 20].to_parquet(tmp_path / "parts" / f"{start}.parquet")
    is_clean(load(tmp_path / "parts", "label"))


def test_a_file_of_labels_takes_the_options(saved):
    one, two = saved(FRAME[["label"]].to_csv(index=False), "one.csv"), saved(CLEAN, "two.csv")
    with pytest.raises(ValueError, match=r"labels in .*one\.csv.*header="):
        otdd((X, one), (X, LABELS))
    assert otdd((X, one), (X, LABELS), header=True) < 1e-5
    assert otdd((X, two), (X, LABELS), label="label") < 1e-5
    assert label_shift((X, two), LABELS, label="label") < 1e-12
    with pytest.raises(ValueError, match="39 rows of features but 40 labels"):
        label_shift((X[1:], saved(VARIANTS["title"])), LABELS, label="label")


def test_a_position_is_no_label_in_a_file_that_lacks_one(saved):
    bare = saved(FRAME.drop(columns="label").to_csv(index=False), "bare.csv")
    assert otdd(saved(CLEAN), bare, label=-1, label_weight=0) < 1e-5


def test_transparent_and_float_images(tmp_path):
    glyph = np.zeros((2, 2, 4), np.uint8)
    glyph[0, 0, 3] = 255
    Image.fromarray(glyph).save(tmp_path / "glyph.png")
    assert load(tmp_path).x.reshape(4, 3)[:, 0].tolist() == [0, 128, 128, 128]
    Image.fromarray(np.ones((2, 2), np.float32) / 2).save(tmp_path / "floats.tif")
    with pytest.raises(ValueError, match="pixels are floats"):
        load(tmp_path)

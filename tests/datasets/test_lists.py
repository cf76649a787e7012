import csv
import io
import random
from pathlib import Path

import pytest

from eigenlens import InputError, find_images
from eigenlens.datasets.cells import escape_cell, unescape_cell

ROWS = [("x/a.jpg", "NA"), ("x/b, c.jpg", "007"), ("x/caf\u00e9.jpg", "=1;2"), ("x/d.jpg", "-1")]


@pytest.fixture
def read(tmp_path):
    (tmp_path / "x").mkdir()
    for name, _ in ROWS:
        (tmp_path / name).touch()

    def read(text, **options):
        (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        paths, *columns = find_images(tmp_path / "list.csv", **options)
        names = [Path(path).as_posix().removeprefix(f"{tmp_path.as_posix()}/") for path in paths]
        return list(zip(names, *columns, strict=True))

    return read


def saved_somehow(rng):
    order = rng.sample(range(3), 3)
    header = rng.choice(["path", "File Name", "IMAGE"]), rng.choice(["label", " Class "]), "notes"
    rows = [header] + [
        (name.replace("/", rng.choice("/\\")), escape_cell(label), rng.choice(["", 'a\n"b";']))
        for name, label in ROWS
    ]
    rows = [[row[i] for i in order] + [""] * rng.randrange(2) for row in rows]
    for _ in range(rng.randrange(3)):
        rows.insert(rng.randrange(len(rows) + 1), rng.choice([[], ["", "", ""]]))
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=rng.choice(",;\t"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows(
        rng.choice([[], [["My images, by class; 2nd try"]], [["Photos", "classes"]]]) + rows
    )
    return rng.choice(["", "\ufeff"]) + text.getvalue()


def test_every_way_of_saving_gives_the_clean_result(read):
    for seed in range(300):
        assert read(saved_somehow(random.Random(seed))) == ROWS, seed


def test_damage_gives_rows_or_a_message(read):
    outcomes = set()
    for seed in range(600):
        rng = random.Random(seed)
        data = bytearray(saved_somehow(rng).encode())
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(data))
            data[start : start + rng.randrange(4)] = rng.choices(b'",;\t\r\n\0\xff a', k=2)
        try:
            outcomes.add(all(path and label for path, label in read(bytes(data))))
        except InputError:
            outcomes.add("message")
    assert outcomes == {True, "message"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs columns named path and label"),
        ("Bild;Klasse\nx/a.jpg;cat", "'Bild;Klasse'"),
        ("path,label\n", "no labelled images"),
        ("path,label,label\nx/a.jpg,a,b", "two columns named 'label'"),
        ("path,label\nx/a.jpg,cat\nx/d.jpg,", "Line 3 .* no label for 'x/d.jpg'"),
        ("path,label\nx/a.jpg,cat\nx/a.jpg,dog", "Line 3 .* 'dog', but line 2 .* 'cat'"),
        ("path,label\nx/a.jpg,red, dark", "Line 2 .* more than its 2 columns"),
        ('path,label\nx/a.jpg,"cat\nx/d.jpg,dog', "Line 2 .* quote"),
        ('path,label,note\nx/a.jpg,cat,"hm\nx/d.jpg,dog,', "Line 2 .* quote"),
        ("path,label\nx/a.jpg,cat\nTotal,1", "Line 3 .* 'Total'"),
        ("path,label\na.jpg,cat", "None of the files"),
        ("path,label,split\nx/a.jpg,cat,0", "split '0'"),
        ("path,label\nx/a.jpg,caf\u00e9".encode("cp1252"), "save the list as CSV UTF-8"),
    ],
)
def test_messages(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_no_header_other_unicode_form_and_missing_files(read):
    assert read("x/cafe\u0301.jpg;a\nx/gone.jpg;b")[1] == ("x/gone.jpg", "b")
    assert Path(read("x/cafe\u0301.jpg;a")[0][0]).stem in ("caf\u00e9", "cafe\u0301")


@pytest.mark.parametrize("start", ["", "path\n", "Photos\n\nimage;notes\n"])
def test_paths_alone_need_no_header(read, start):
    assert read(f"{start}x/a.jpg\nx/d.jpg", label_pattern=".") == [
        ("x/a.jpg", "a"),
        ("x/d.jpg", "d"),
    ]


def test_spaces_that_look_alike_are_one_label(read):
    assert {label for _, label in read("x/a.jpg, a b \nx/d.jpg,a\u00a0b")} == {"a b"}


def test_groups_splits_and_exclusions(read):
    text = "path,label,group,split\nx/a.jpg,cat,01,train\nx/d.jpg,dog,1,Test"
    assert read(text, return_groups=True) == [("x/a.jpg", "cat", "01")]
    assert read(text, split="test") == [("x/d.jpg", "dog")]
    assert read("path\nx/a.jpg\nx/d.jpg", label_pattern=".", exclude="a.*") == [("x/d.jpg", "d")]


def test_predictions_read_back_from_where_they_were_made(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "x")
    assert read("path,label,confidence\na.jpg,'@cat,0.9\nd.jpg,,\n") == [("a.jpg", "@cat")]


def test_escaping():
    for text in ("=A1", "+x", "-1+2", "@a", "\tx", " =1", "-"):
        assert escape_cell(text) == "'" + text
    for text in ("-1", "+2.5", "-1e-3", "007", "a=b", "'tis", ""):
        assert escape_cell(text) == text
    rng = random.Random(0)
    for _ in range(3000):
        text = "".join(rng.choices("'=-+@ 1a.", k=rng.randrange(5)))
        assert unescape_cell(escape_cell(text)) == text

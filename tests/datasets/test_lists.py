import csv
import io
import os
import random
import sys
from pathlib import Path

import pytest

from eigenlens import InputError, find_images
from eigenlens.datasets.table import escape_cell, unescape_cell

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
        ("Bild;Art;Ort\nx/a.jpg;cat;1", "'Bild', 'Art', 'Ort': add that heading"),
        ("path,a,b\nx/a.jpg,1,0\nx/d.jpg,1,1", "Line 3 .* several classes"),
        ("path,a,b\nx/a.jpg,0,1\nx/d.jpg,0,0\nx/d.jpg,1,0", "Line 3 .* no label"),
        ("path,label\nx/a.jpg,Cr\nx/d.jpg,cr", "Line 3 .* 'cr', but line 2 has 'Cr'"),
        ("path,label\nx/a.jpg,NaN", "Line 2 .* no label"),
        ("path,label\na.png,cat", r"lists 'a.png', but .*a\.jpg has another suffix"),
        ("id,a,b\na,1,0\nd,0,1\nTotal,1,#REF!", "Line 4 .* '#REF!' under 'b'"),
        ("id,label\na,1\nd,2\nTotal,3", "Line 4 .* 'Total'"),
        ("id,label\npic0,cat", "'pic0', with any suffix"),
        ("path,label,partition\nx/a.jpg,a,0\nx/d.jpg,b,1", "rename the column 'partition'"),
        ("path,label,set\nx/a.jpg,a,train\nx/d.jpg,b,spare", "Line 3 .* split 'spare'"),
        ("path,label,s1,s2\nx/a.jpg,a,train,test\nx/d.jpg,b,test,train", "several columns"),
        ('[{"image": "x/a.jpg"}]', "is JSON"),
        ("path,label\n", "no labelled images"),
        ("path,label,label\nx/a.jpg,a,b", "two columns named 'label'"),
        ("path,label\nx/a.jpg,cat\nx/d.jpg,", "Line 3 .* no label for 'x/d.jpg'"),
        ("path,label\nx/a.jpg,cat\nx/a.jpg,dog", "Line 3 .* 'dog', but line 2 .* 'cat'"),
        ("path,label\nx/a.jpg,red, dark", "Line 2 .* more than its 2 columns"),
        ('path,label\nx/a.jpg,"cat\nx/d.jpg,dog', "Line 2 .* quote"),
        ('path,label,note\nx/a.jpg,cat,"hm\nx/d.jpg,dog,', "Line 2 .* quote"),
        ("path,label\nx/a.jpg,cat\nTotal,1", "Line 3 .* 'Total'"),
        ("path,label\nz.jpg,cat", "None of the files"),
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


@pytest.mark.parametrize(
    "text",
    [
        "Bild;Klasse\nx/a.jpg;cat\nx/d.jpg;dog",
        "filename, cat, dog, Unlabeled\nx/a.jpg, 1, 0, 0\nx/d.jpg, 0, 1, 0\nx/caf\u00e9.jpg,0,0,1",
        "image_id,age,dog,cat\na,31,0.0,1.0\nd,40,1.0,0.0",
        "id_code,diagnosis\na,cat\nd,dog",
        "My pets\n\nImageId;Class\nx/a;cat\nx\\d;dog",
        ",Id,breed\n0,a,cat\n1,d,dog",
        "id,file,label\n7,x/a.jpg,cat\n8,x/D.JPG,dog",
        "x/a.jpg cat\nx/d.jpg  dog",
        "file label\nx/a.jpg cat\nx/d.jpg dog",
        "cat|x/a.jpg\ndog|x/d.jpg",
        "sep=;\npath;label\nx/a.jpg;cat\nx/d.jpg;dog",
        "path,label\nC:\\Users\\me\\x\\a.jpg,cat\n/content/drive/x/d.jpg,dog",
        "TRAIN,gs://bucket/a.jpg,cat\nTRAINING,gs://bucket/d.jpg,dog\nTEST,gs://bucket/z.jpg,dog",
        "choice,id,image\ncat,1,/data/upload/3/0a1b2c3d-a.jpg\n"
        "dog,2,/data/local-files/?d=pets%2Fx/d.jpg",
        "url,label\nhttps://example.org/a.jpg?key=1,cat\nhttps://example.org/d.jpg?key=2,dog",
    ],
)
def test_lists_as_tools_write_them(read, text):
    assert read(text) == [("x/a.jpg", "cat"), ("x/d.jpg", "dog")]


@pytest.mark.parametrize(
    "column",
    ["set:train:test", "Subset:Training:PublicTest", "use:train:test", "is_train:1:0"],
)
def test_a_split_is_found_under_any_heading(read, column):
    text = "path,label,{}\nx/a.jpg,cat,{}\nx/d.jpg,dog,{}".format(*column.split(":"))
    assert read(text) == [("x/a.jpg", "cat")]
    assert read(text, split="test") == [("x/d.jpg", "dog")]


def test_any_column_can_be_named(read):
    text = "raw,thumb,label,kind,Well,set\nx/a.jpg,t.jpg,1,cat,B2,A\nx/d.jpg,u.jpg,2,dog,B3,B"
    options = {"path_column": "raw", "label_column": "kind", "return_groups": True}
    assert read(text, group_by="well", **options) == [
        ("x/a.jpg", "cat", "B2"),
        ("x/d.jpg", "dog", "B3"),
    ]
    with pytest.raises(InputError, match="no column 'kin', only 'raw', 'thumb'"):
        read(text, label_column="kin")
    with pytest.raises(InputError, match=r"'plate' finds nothing .* no column"):
        read(text, group_by="plate", **options)


def test_numbers_have_one_spelling_and_nan_is_no_group(read):
    rows = read(
        'path,label,group_id\nx/a.jpg,1,NaN\nx/d.jpg,1.0,NaN\n"x/b, c.jpg",2.0,7.0\n'
        "x/caf\u00e9.jpg,1.10,7",
        return_groups=True,
    )
    _, labels, groups = zip(*rows, strict=True)
    assert labels == ("1", "1", "2", "1.10")
    assert groups[0] != groups[1]
    assert groups[2:] == ("7", "7")


def test_a_file_of_the_same_name_never_stands_in(read, tmp_path):
    for name in ("train/cat/1.jpg", "train/dog/1.jpg", "train/dog/2.jpg", "test/dog/2.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    rows = read("D:/old/cat/1.jpg,cat\nD:/old/dog/1.jpg,dog\nD:/old/cat/2.jpg,cat")
    assert [name for name, _ in rows] == ["train/cat/1.jpg", "train/dog/1.jpg", "D:/old/cat/2.jpg"]
    assert read("id,label,split\n2,dog,train\n1,cat,train") == [
        ("train/dog/2.jpg", "dog"),
        ("train/cat/1.jpg", "cat"),
    ]
    with pytest.raises(InputError, match=r"'2' in .* could be"):
        read("id,label\n2,dog")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_a_name_that_is_not_text_is_read_back(read, tmp_path):
    (tmp_path / (name := os.fsdecode(b"x/caf\xe9.png"))).touch()
    assert read(f"{escape_cell(name)},cat") == [(name, "cat")]


def test_a_one_hot_class_may_be_named_like_a_column(read):
    assert read("file,target,split\nx/a.jpg,1,0\nx/d.jpg,0,1") == [
        ("x/a.jpg", "target"),
        ("x/d.jpg", "split"),
    ]

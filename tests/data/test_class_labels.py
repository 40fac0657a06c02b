import random
import unicodedata

import numpy as np
import pytest

from pytest_npu.errors import InputError

LIST = "d/a b.png 2\nd/c.png 0\nd/é.png 1\n"
CSV = "file,label\nd/a b.png,2\nd/c.png,0\nd/é.png,1\n"
SAVED = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: f"\n{text}".replace("\n", " \n\n").encode(),
    "no last newline": lambda text: text.strip().encode(),
    "backslashes": lambda text: text.replace("/", "\\").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "comment": lambda text: f"# made on Monday\n{text}".encode(),
}


@pytest.fixture(autouse=True)
def _images(files):
    files.images("d/a b.png", "d/c.png", "d/é.png")


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_alike_however_it_was_saved(files, way):
    for name, text in (("l.txt", LIST), ("l.csv", CSV)):
        files.write(name, SAVED[way](text))
        assert files.labels("d", labels=name) == [2, 0, 1]
        assert files.labels(name, task="classification") == [2, 0, 1]
        assert files.firsts(name) == [0, 1, 2]


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.replace("\n", ",,\n"),
        CSV.replace("d/", "C:\\Users\\me\\"),
        CSV.replace("file,label", "Picture,Animal"),
        CSV.removeprefix("file,label\n"),
        f"sep=,\nExported labels\n\n{CSV}",
        'Class ID,File Name,width\n1,"é.png",9\n2.0,"a b.png",9\n0,c.png,9\n5,other.png,9\n',
        ",id,image,label\n0,7,a b,2\n1,8,c,0\n2,9,é,1\n",
        "label\n2\n0\n1\n",
        "2.000000000000000000e+00\n0.000000000000000000e+00\n1.000000000000000000e+00\n",
    ],
)
def test_spreadsheets_and_scripts_write_csv_in_many_ways(files, text):
    files.write("l.csv", text)
    assert files.labels("d", labels="l.csv") == [2, 0, 1]


@pytest.mark.parametrize("spelling", ["%d", "%.18e", "%f", "%05d", "%.1f"])
def test_an_index_is_never_taken_for_a_name(files, spelling):
    np.savetxt(files.path("l.txt"), [10, 2, 7], spelling)
    assert files.labels("d", labels="l.txt") == [10, 2, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace(",0", ",n/a"), r"l\.csv:3: 'n/a' is not a class index"),
        (CSV.replace(",0", ",1.000"), r"l\.csv:3: '1\.000' is not a class index"),
        ("0.5\n0.25\n0.75\n", r"l\.csv:1: '0\.5' is not a class index"),
        (CSV.replace(",0", ","), r"1 of 3 samples have no label in l\.csv, .*c\.png"),
        (CSV + "d/c.png,1\n", r"c\.png is labelled twice: by .*l\.csv:3 and by .*l\.csv:5"),
        (CSV.replace(",0", ",0,5"), r"l\.csv:3: has more cells than the header"),
        ("file,label\n,2\n,0\n,1\n", r"l\.csv:2: the cell for the file's name is empty"),
        ("file,label,width\nc.png,,7\na b.png,,8\né.png,,9\n", "3 of 3 samples have no label"),
        ("file,fine,coarse\nc.png,1,2\n", r"could be fine, coarse; choose with l\.csv#HEADING"),
        ("cat\ndog\nCat\n", r"l\.csv:1: 'cat' and 'Cat' may be one class"),
        ("2\n0\n", r"l\.csv has 2 labels for 3 samples"),
        ("file,label\n", r"l\.csv has no entries"),
        ("é".encode("latin-1") + b"\0", r"l\.csv.* text"),
    ],
)
def test_what_is_ambiguous_is_refused_by_file_and_cause(files, text, message):
    files.write("l.csv", text)
    with pytest.raises(InputError, match=message) as caught:
        files.dataset("d", labels="l.csv")
    assert caught.value.key == ("evaluation", "labels")


@pytest.mark.parametrize("header", ["", "file,label\n", "Picture,Animal\n"])
def test_a_first_row_that_cannot_be_read_is_not_taken_for_a_title(files, header):
    files.write("l.csv", f"{header}d/first.heic,1\nd/c.png,0\n")
    with pytest.raises(InputError, match=r"'d/first\.heic' names no image"):
        files.dataset("l.csv")


def test_a_list_cannot_give_one_file_two_labels(files):
    files.write("l.txt", LIST + "d/c.png 1\n")
    with pytest.raises(InputError, match="labelled twice"):
        files.dataset("l.txt", task="classification")


def test_a_column_can_be_chosen(files):
    files.write("l.csv", "file,fine,coarse\na b.png,7,1\nc.png,8,1\né.png,9,0\n")
    assert files.labels("d", labels="l.csv#coarse") == [1, 1, 0]


def test_only_labelled_samples_are_taken_when_asked(files):
    files.write("l.txt", "c.png 4\né.png 5\n")
    keys = {"labels": "l.txt", "unlabelled": "skip", "samples": 1}
    assert (files.firsts("d", **keys), files.labels("d", **keys)) == ([1], [4])


def test_array_labels_follow_the_sampling(files):
    np.save(files.path("y.npy"), [10, 11, 12])
    keys = {"labels": "y.npy", "seed": 0, "samples": 2}
    assert (files.firsts("d", **keys), files.labels("d", **keys)) == ([1, 2], [11, 12])


@pytest.mark.parametrize("way", ["clean", "bom", "crlf", "blank lines", "decomposed"])
def test_names_count_in_the_order_of_classes_or_else_sorted(files, way):
    files.write("l.txt", "a b.png sea lion\nc.png café\né.png dog\n")
    files.write("classes.txt", SAVED[way]("dog\nsea lion\nemu\ncafé\n"))
    assert files.labels("d", labels="l.txt") == [2, 0, 1]
    assert files.labels("d", labels="l.txt", classes="classes.txt") == [1, 3, 0]


@pytest.mark.parametrize(
    ("labels", "classes", "message"),
    [
        ("cat\ndgo\ncat", "cat\ndog", r"l\.txt:2: unknown class 'dgo'; did you mean 'dog'"),
        ("cat\ncat\ncat", "cat\ncat", "more than once"),
        ("1\n2\n0", "1\n2\n3", r"l\.txt:3: unknown class '0'"),
    ],
)
def test_a_name_must_be_one_of_the_classes(files, labels, classes, message):
    files.write("l.txt", labels)
    files.write("classes.txt", classes)
    with pytest.raises(InputError, match=message):
        files.dataset("d", labels="l.txt", classes="classes.txt")


def test_a_folder_for_each_class(files):
    files.images("by/cat/1.png", "by/emu/1.png", "by/emu/more/2.png", "by/.cache/1.png")
    files.path("by/dog").mkdir()
    assert files.labels("by", task="classification") == [0, 2, 2]
    assert files.labels("d/../by/emu", labels="by") == [2, 2]
    files.images("by/stray.png")
    with pytest.raises(InputError, match=r"no label in by, the first being .*stray\.png"):
        files.dataset("by", task="classification")


def test_numbered_folders_are_class_indices(files):
    files.images("by/10/a.png", "by/2/a.png")
    assert files.labels("by", task="classification") == [10, 2]


def test_a_label_is_not_borrowed_from_another_split(files):
    files.images("val/1.png", "val/2.png")
    files.write("l.txt", "train/1.png 5\ntrain/2.png 6\nval/1.png 7\n")
    assert files.labels("val", labels="l.txt", unlabelled="skip") == [7]


def test_a_metric_of_the_users_own_gets_its_numbers(files):
    files.write("l.txt", "0.5\n12\n-3.25\n")
    assert files.labels("d", labels="l.txt", task="custom", metrics={"own": "h.py:f"}) == [
        0.5,
        12,
        -3.25,
    ]


@pytest.mark.parametrize(("name", "text"), [("l.txt", LIST), ("l.csv", CSV)], ids=["list", "csv"])
def test_a_damaged_table_is_an_input_error_that_names_it(files, name, text):
    scraps = [bytes([byte]) for byte in b"\0\n\r\t\"',;|#/\\.~*-e9 \xff"]
    scraps += [b"", b"x" * 300, b"9" * 400, b"label", b"file\n", b".png", b"../", b"\xff\xfe"]
    rng, refused = random.Random(0), 0
    for _ in range(400):
        damaged = bytearray(text.encode())
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(damaged) + 1)
            damaged[at : at + rng.choice([0, 1, 12])] = rng.choice(scraps)
        files.write(name, bytes(damaged))
        for data, keys in (("d", {"labels": name}), (name, {"task": "classification"})):
            try:
                files.dataset(data, **keys)
            except InputError as error:
                assert name in str(error), bytes(damaged)
                refused += 1
    assert refused > 400


def test_an_open_quote_does_not_swallow_samples(files):
    files.write("l.csv", 'file,label,note\nd/c.png,0,"blurred\nd/é.png,1,\n')
    with pytest.raises(InputError, match=r"l\.csv: a quote near line \d+ is not closed"):
        files.dataset("l.csv")

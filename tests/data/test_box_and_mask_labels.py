import json

import numpy as np
import pytest

from pytest_npu.errors import InputError

COCO = json.dumps(
    {
        "images": [
            {"id": 5, "file_name": "val\\b.png"},
            {"id": 6, "file_name": "val\\a.v2.png", "width": 2, "height": 2},
        ],
        "categories": [{"id": 90, "name": "dog"}, {"id": 3, "name": "cat"}],
        "annotations": [
            {"image_id": 6, "category_id": 90, "bbox": [1, 2, 3, 4]},
            {"image_id": 6, "category_id": 3, "bbox": [0, 0, 1, 1], "iscrowd": 1},
        ],
    }
)


@pytest.fixture(autouse=True)
def _images(files):
    files.images("val/a.v2.png", "val/b.png")


def boxes(files, labels, **keys):
    return files.labels("val", labels=labels, decode="yolox", **keys)


@pytest.mark.parametrize("image_id", ["6", "6.0", '"6"'])
def test_coco(files, image_id):
    files.write("c.json", COCO.replace('_id": 6', f'_id": {image_id}').encode("utf-8-sig"))
    assert boxes(files, "c.json") == [
        {
            "boxes": [[1, 2, 4, 6], [0, 0, 1, 1]],
            "classes": [1, 0],
            "crowd": [False, True],
            "size": [2, 2],
        },
        {"boxes": [], "classes": [], "crowd": []},
    ]


def test_cocos_categories_are_found_in_classes_by_name(files):
    files.write("c.json", COCO)
    files.write("classes.txt", "dog\nemu\ncat\n")
    assert boxes(files, "c.json", classes="classes.txt")[0]["classes"] == [0, 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"images"', "images", "not valid JSON"),
        ('"bbox"', '"box"', "'bbox' is missing"),
        ("[1, 2, 3, 4]", "[1, 2, -3, 4]", "bbox that is not"),
        ("[1, 2, 3, 4]", "[1, 2, NaN, 4]", "bbox that is not"),
        ("[1, 2, 3, 4]", "[1, 2, 3]", "not in COCO's format"),
        ('"image_id": 6', '"image_id": 7', "image 7, which it does not list"),
        ('"category_id": 3', '"category_id": 4', "category 4, which it does not list"),
        ('"category_id": 3', '"category_id": 3.5', "not in COCO's format.*3.5"),
        ('"id": 5', '"id": 6', "2 images have the id 6"),
        ('"id": 90', '"id": 3', "2 categories have the id 3"),
        ("b.png", "c.png", "have no label"),
    ],
)
def test_bad_coco(files, old, new, message):
    files.write("c.json", COCO.replace(old, new))
    with pytest.raises(InputError, match=message) as caught:
        boxes(files, "c.json")
    assert "c.json" in str(caught.value)


@pytest.mark.parametrize("folder", ["val", "labels", "labels/val"])
def test_yolo_labels_where_a_missing_file_is_an_empty_image(files, folder):
    files.write(f"{folder}/a.v2.TXT", "\ufeff3.0\t0.5 0.25 0.5 2.5e-1 \r\n\r\n".encode())
    files.write(f"{folder}/classes.txt", "cat\n")
    files.write("labels/train/b.txt" if "/" in folder else "b.txt", "0 0.5 0.5 1 1\n")
    assert boxes(files, folder.partition("/")[0]) == [
        {"boxes": [[0.25, 0.125, 0.75, 0.375]], "classes": [3], "relative": True},
        {"boxes": [], "classes": [], "relative": True},
    ]


@pytest.mark.parametrize(
    "line", ["0 50 50 10 10", "0 0,5 0,5 1 1", "cat .5 .5 1 1", "0 .5 .5 1 1 .9", "1e30 0 0 0 0"]
)
def test_a_bad_yolo_line_is_named(files, line):
    files.write("labels/b.txt", f"0 .5 .5 1 1\n{line}\n")
    with pytest.raises(InputError, match=r"b\.txt:2: expected 'class x y width height'"):
        boxes(files, "labels")


@pytest.mark.parametrize(
    ("names", "message"), [(["other"], "named after a sample"), (["a.v2", "B"], "lower case")]
)
def test_misnamed_yolo_labels_do_not_pass_for_empty_images(files, names, message):
    for name in names:
        files.write(f"labels/{name}.txt", "0 .5 .5 1 1\n")
    with pytest.raises(InputError, match=message):
        boxes(files, "labels")


def test_masks_go_by_name(files):
    files.images("masks/0-other.png", "masks/a.v2.PNG")
    with pytest.raises(InputError, match=r"no label in masks, .*b\.png"):
        files.dataset("val", labels="masks", task="segmentation")
    np.save(files.path("masks/b.npy"), [[7, 8], [9, 10]])
    masks = files.labels("val", labels="masks", task="segmentation")
    assert masks == [[[1, 1], [1, 1]], [[7, 8], [9, 10]]]

import pickle
import random
import tracemalloc
import unicodedata

import numpy as np
import pytest

from pytest_npu.errors import InputError
from pytest_npu.tensors import InputSpec
from tests.data.files import GREY, PAIR, numbered


def test_a_folder_is_read_in_sorted_order_past_its_clutter(files):
    files.images("d/10.png", "d/2.PNG", "d/a b.png", "d/sub/é.png", "d/猫.png")
    for name in (".DS_Store", "Thumbs.db", "._2.png", "__MACOSX/a.png", "README", "notes.txt"):
        files.write(f"d/{name}", b"\0")
    assert files.firsts("d") == [0, 1, 2, 3, 4]


def test_a_file_that_might_be_a_sample_is_never_passed_over(files):
    files.images("d/a.png", "d/b.heic")
    with pytest.raises(InputError, match=r"b\.heic is neither an image"):
        files.dataset("d")


def test_a_link_that_loops_is_refused(files):
    files.images("d/a.png")
    files.path("d/again").symlink_to(files.root / "d")
    with pytest.raises(InputError, match="links back"):
        files.dataset("d")


@pytest.mark.parametrize("pattern", ["é/*.png", "é\\*.PNG", "é/**/*.png", "**/**/*.png"])
def test_a_glob_finds_each_file_once_whatever_its_suffixs_case(files, pattern):
    folder = unicodedata.normalize("NFD", "é")
    files.images(*(f"{folder}/{name}" for name in ("a.png", "b.PNG", "c.bmp")))
    assert files.firsts(pattern) == [0, 1]


@pytest.mark.parametrize("name", ["set [1]", "v1.0#2"])
def test_a_folders_name_may_look_like_a_glob_or_a_key(files, name):
    files.images(f"{name}/a.png", f"{name}/b.png")
    assert files.firsts(name) == [0, 1]


@pytest.mark.parametrize("written", ["../a.png", "a.png", "..\\a.png"])
def test_a_list_is_relative_to_itself_or_the_case(files, written):
    files.images("b.png", "a.png")
    files.write("lists/all.txt", f"{written}\n{files.root / 'b.png'}\n")
    assert files.firsts("lists/all.txt") == [1, 0]


def test_a_linked_list_finds_the_files_beside_its_real_place(files):
    files.images("case/a.png", "store/a.png")
    files.write("store/lists/all.txt", "../a.png\n")
    files.path("case/lists").symlink_to(files.root / "store/lists")
    assert files.firsts("case/lists/all.txt") == [1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gone.png", r"all\.txt:2: .*gone\.png does not exist"),
        ("x" * 300 + ".png", r"all\.txt:2: .* does not exist"),
        ("a.heic", r"all\.txt:2: 'a\.heic' names no image"),
        ("twin.png", r"all\.txt:2: 'twin\.png' could be"),
    ],
    ids=["missing", "too long", "unknown kind", "ambiguous"],
)
def test_a_bad_line_of_a_list_is_named(files, line, message):
    files.images("a.png", "twin.png", "lists/twin.png")
    files.write("lists/all.txt", f"a.png\n{line}\n")
    with pytest.raises(InputError, match=message):
        files.dataset("lists/all.txt")


def test_arrays_read_alike_however_they_are_stored(files):
    x = numbered(3)
    np.save(files.path("plain.npy"), x)
    np.save(files.path("fortran.npy"), np.asfortranarray(x))
    np.save(files.path("big-endian.npy"), x.astype(">f8"))
    np.save(files.path("batched.npy"), x[:, None])
    np.savez(files.path("one.npz"), x)
    np.savez_compressed(files.path("two.npz"), y=x + 5, x=x)
    for index, row in enumerate(x):
        np.save(files.path(f"rows/{index}.npy"), row)
    for data in [*(path.name for path in files.root.glob("*.npy")), "one.npz", "two.npz#x", "rows"]:
        assert [s.inputs["x"].tolist() for s in files.samples(data, PAIR)] == x[:, None].tolist()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("two.npz", "holds images, labels; add #KEY"),
        ("two.npz#image", "did you mean 'images'"),
        ("x.npy#images", "is one array"),
        ("cut.npy", r"cut\.npy is truncated at sample 2"),
        ("none.npy", "holds no samples"),
        ("nothing/*.png", "holds no samples"),
        ("nothing", "nothing does not exist"),
        ("x.h5", "not a supported kind of data"),
    ],
)
def test_what_cannot_be_read_is_blamed_on_its_key(files, data, message):
    np.savez(files.path("two.npz"), images=numbered(3), labels=[0, 1, 2])
    np.save(files.path("x.npy"), numbered(3))
    np.save(files.path("none.npy"), numbered(0))
    files.write("cut.npy", files.path("x.npy").read_bytes()[:-1])
    files.write("x.h5", "")
    with pytest.raises(InputError, match=message) as caught:
        files.samples(data, PAIR)
    assert caught.value.key == ("evaluation", "data")


@pytest.mark.parametrize("data", ["objects.npy", "objects.npz", "objects.np[y]", "raw.np[y]"])
def test_no_pickle_is_loaded(files, data):
    class Marker:
        def __reduce__(self):
            return files.path("loaded").touch, ()

    np.save(files.path("objects.npy"), np.array([Marker()]))
    np.savez(files.path("objects.npz"), np.array([Marker()]))
    files.write("raw.npy", pickle.dumps(Marker()))
    with pytest.raises(InputError, match="pickles are never loaded"):
        files.samples(data, PAIR)
    assert not files.path("loaded").exists()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_a_damaged_array_file_is_an_input_error(files, name):
    (np.save if name == "x.npy" else np.savez_compressed)(files.path(name), numbered(3))
    whole, rng, refused = files.path(name).read_bytes(), random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.randrange(256)
        files.write(name, bytes(damaged))
        try:
            files.samples(rng.choice([name, f"?{name[1:]}"]), PAIR)
        except InputError as error:
            assert name in str(error)
            refused += 1
    assert refused > 75


def test_sampling(files):
    np.save(files.path("x.npy"), numbered(10))
    assert files.firsts("x.npy", PAIR, skip=2, samples=3) == [2, 3, 4]
    # Seed 0 draws .84 .76 .42 .26 .51 .40 .78 .30 .48 .58; the lowest come first.
    assert files.firsts("x.npy", PAIR, seed=0, samples=3) == [3, 5, 7]
    assert files.firsts("x.npy", PAIR, seed=0, skip=3) == [0, 1, 2, 4, 6, 8, 9]
    assert files.firsts("x.npy", PAIR, seed=1, samples=3) != [3, 5, 7]
    with pytest.raises(InputError, match="asks for 11 samples, but there are only 10"):
        files.dataset("x.npy", samples=11)
    with pytest.raises(InputError, match="skips 10 of 10"):
        files.dataset("x.npy", skip=10)


def test_a_file_is_not_read_before_its_turn(files):
    files.images("d/a.png")
    files.write("d/b.png", "not an image")
    samples = files.dataset("d").samples([GREY], None)
    assert next(samples).name.endswith("a.png")
    with pytest.raises(InputError, match=r"b\.png is not an image"):
        next(samples)


def test_an_archive_is_never_held_whole(files):
    x = np.zeros((100, 20_000), np.float32)
    np.savez_compressed(files.path("x.npz"), x)
    tracemalloc.start()
    try:
        samples = files.dataset("x.npz").samples([InputSpec("x", (1, 20_000), "float32")], None)
        assert sum(1 for _ in samples) == 100
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()


def test_digests_follow_content_and_not_names(files):
    files.images("d/a.png", "d/b.png")
    files.images("e/y.png", "e/x.png")
    first, second = files.dataset("d").sample_digests()
    assert first != second
    assert files.dataset("e").sample_digests() == [second, first]


class TestSeveralInputs:
    PORTS = (GREY, InputSpec("n", (1, 2), "int64"))

    @pytest.fixture(autouse=True)
    def _data(self, files):
        files.images("d/a.png", "d/b.png")
        np.save(files.path("n.npy"), [[1, 2], [3, 4]])
        np.save(files.path("short.npy"), [[1, 2]])

    def test_only_the_image_is_preprocessed(self, files):
        _, last = files.samples({"n": "n.npy", "x": "d"}, *self.PORTS, preprocess={"scale": 10})
        assert last.inputs["x"].max() == 10
        assert last.inputs["n"].tolist() == [[3, 4]]

    @pytest.mark.parametrize(
        ("data", "message"),
        [
            ("d", "several inputs"),
            ({"x": "d"}, "no data is given for input n"),
            ({"x": "d", "n": "n.npy", "m": "n.npy"}, "no input 'm'"),
            ({"x": "d", "n": "short.npy"}, "2 for 'x', 1 for 'n'"),
        ],
    )
    def test_each_needs_its_data(self, files, data, message):
        with pytest.raises(InputError, match=message):
            files.samples(data, *self.PORTS)

    def test_a_preprocess_that_applies_to_none_is_refused(self, files):
        with pytest.raises(InputError, match="none of the model's inputs is an image"):
            files.samples({"n": "n.npy", "x": "n.npy"}, PAIR, self.PORTS[1], preprocess={"std": 2})

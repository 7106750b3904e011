import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsl_edge import FslEdgeError
from fsl_edge.training.augmentation import PRESETS, Augmentation, are_drawings
from fsl_edge.training.layouts import find_splits, hold_out
from fsl_edge.training.photo_sets import Photo, PhotoSet, Reader, read_sets
from fsl_edge.training.sampling import Sampler


def reader():
    return Reader(16, lambda picture: picture.pixels, threads=2)


def read(folder, least=2):
    return read_sets(folder, reader(), least, lambda *_: None)


LAYOUTS = {
    "plain": ({"a/1.jpg": "", "train/1.jpg": ""}, {"train": ["a", "train"]}),
    "split": (
        {"Train/a/1.jpg": "", "valid/b/1.jpg": "", "test/c/1.jpg": "", "cover.png": ""},
        {"train": ["a"], "val": ["b"], "test": ["c"]},
    ),
    "omniglot": (
        {f"images_{name}/1.png": "" for name in ("background/A/character01", "evaluation/B/character01")},
        {"train": ["A/character01"], "test": ["B/character01"]},
    ),
    "miniimagenet": (
        {
            "images/1.jpg": "",
            "train.csv": "\ufefffilename,label\r\n1.jpg,n1\r\n",
            "val.csv": "Filename, Label\n2.jpg, n2\n,\n",
        },
        {"train": ["n1"], "val": ["n2"]},
    ),
    "cifar-fs": (
        {"data/train/1.png": "", "data/bus/1.png": "", "splits/bertinetto/train.txt": "bus\ntrain\n"},
        {"train": ["bus", "train"]},
    ),
    "cub": (
        {"classes.txt": ""} | {f"images/{number}.Bird/1.jpg": "" for number in range(4)},
        {"train": ["0.Bird", "2.Bird"], "val": ["1.Bird"], "test": ["3.Bird"]},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_usual_layouts_are_read(layout, tmp_path):
    files, expected = LAYOUTS[layout]
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert {split: list(classes) for split, classes in find_splits(tmp_path).items()} == expected


@given(st.integers(4, 300), st.booleans())
def test_a_split_by_class_uses_each_class_once(count, with_test):
    names = [f"{number:03}" for number in range(count)]
    parts = hold_out(names, with_test)
    assert sorted(name for part in parts.values() for name in part) == names
    assert min(map(len, parts.values())) >= 2
    assert ("test" in parts) == (with_test and count >= 50)


def test_validation_never_uses_a_training_class(tmp_path, make_glyphs, caplog):
    for split in "train", "val", "test":
        make_glyphs(tmp_path / split, 6, 2)
    sets = read(tmp_path)
    assert {split: (len(each.names), len(each.photos)) for split, each in sets.items()} == {
        "train": (4, 16),
        "val": (2, 8),
    }
    assert not set(sets["train"].names) & set(sets["val"].names)
    assert "share classes" in caplog.text


def test_unreadable_files_and_small_classes_are_reported_and_left_out(tmp_path, make_glyphs, caplog):
    make_glyphs(tmp_path, 6, 2)
    (tmp_path / "glyph0-000/0.png").write_bytes(b"")
    (tmp_path / "glyph0-001/cut\x1b.png").write_bytes((tmp_path / "glyph0-001/0.png").read_bytes()[:60])
    assert sum(len(each.photos) for each in read(tmp_path).values()) == 10
    assert "0.png is empty" in caplog.text and r"cut\x1b.png is damaged" in caplog.text
    assert "glyph0-000 (1)" in caplog.text


def test_too_little_data_is_refused(tmp_path, make_glyphs):
    with pytest.raises(FslEdgeError, match="Cannot list"):
        read(tmp_path / "missing")
    with pytest.raises(FslEdgeError, match="Only 3 of the classes"):
        read(make_glyphs(tmp_path / "three", 3, 4))
    with pytest.raises(FslEdgeError, match="at least 16"):
        read(tmp_path / "three", least=1)
    with pytest.raises(FslEdgeError, match="nothing to train on"):
        read(make_glyphs(tmp_path / "only/test", 5, 2).parent)


def test_loose_photos_serve_without_labels(glyphs, tmp_path):
    for number, path in enumerate(sorted(glyphs.glob("val/*/*.png"))[:30]):
        shutil.copy(path, tmp_path / f"{number}.png")
    assert {split: (len(each.photos), each.labelled) for split, each in read(tmp_path, least=1).items()} == {
        "train": (24, False),
        "val": (6, False),
    }


@given(st.lists(st.integers(2, 6), min_size=2, max_size=40), st.integers(2, 5), st.sampled_from([1, 8]))
def test_an_episode_has_distinct_classes_and_repeats_a_photo_only_if_it_must(counts, each, poses):
    classes = {
        str(label): [Photo(None, np.full((8, 8, 3), label, np.uint8))] * count for label, count in enumerate(counts)
    }
    sampler = Sampler(PhotoSet.of(classes), reader(), Augmentation(poses=poses), 2, each, (0, 0))
    images, labels, numbers = sampler.draw(sum(counts))
    assert labels[0, 0] != labels[1, 0]
    assert (images[:, :, 4, 4, 0] == labels % len(counts)).all()
    assert [len(set(row)) for row in numbers] == [min(each, counts[label % len(counts)]) for label in labels[:, 0]]


def test_unaugmented_training_sees_what_the_device_sees(photo_files, photos):
    photo = Photo(photo_files["cat"], None)
    (seen,) = PRESETS["none"].apply([reader().pixels(photo)], np.zeros(1, int), 16, np.random.default_rng(0))
    assert np.array_equal(seen, reader().exact(photo))
    assert not are_drawings(list(photos.values()))


def test_poses_are_the_eight_turns_and_mirror_images():
    image = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    posed = Augmentation().apply([image] * 8, np.arange(8), 16, np.random.default_rng(0))
    expected = {np.rot90(side, turn).tobytes() for side in (image, image[:, ::-1]) for turn in range(4)}
    assert {each.tobytes() for each in posed} == expected


def test_omniglot_is_taken_for_drawings(data):
    assert are_drawings([reader().pixels(Photo(path, None)) for path in sorted(data.glob("omniglot/val/*/*"))[::200]])

"""log_text, log_table and log_image on one rank: what they take, and what history.media gives."""

import datetime
import io
import math
import pickle
import subprocess
import sys
import threading
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
import pandas
import polars
import pyarrow
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image

import steptally
from support.device import on_device

MIB = 1 << 20


@pytest.fixture
def logged(tmp_path):
    """Makes one call, and gives the item that it has left."""

    def log(method, *arguments):
        with steptally.Run(tmp_path) as run:
            getattr(run, method)("it", *arguments)
        return steptally.read(tmp_path).media["it"][-1]

    return log


def pixels_of(item):
    assert item["type"] == "image/png"
    return np.asarray(Image.open(io.BytesIO(item["data"])))


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def file_of(image, format):
    file = io.BytesIO()
    Image.fromarray(image).save(file, format)
    return file.getvalue()


def test_items_belong_to_the_next_commits_row_and_leave_the_series_alone(tmp_path):
    png = file_of(noise(2, 3), "PNG")
    with steptally.Run(tmp_path) as run:
        run.log("loss", 0.5)
        run.log_text("note", "first")
        run.log_text("note", text="second")
        run.commit()
        run.end_epoch()
        run.log_table("table", rows=[{"a": 1}])
        run.log_image("image", image=png, caption="é")
        run.commit(7)
        run.log("loss", 0.25)
        run.log_text("note", "at the end")
    history = steptally.read(tmp_path)
    assert history.names == ["loss"]
    assert list(history.to_pandas()["step"]) == list(history["loss"].steps) == [0, 8]
    assert history.histograms == {}
    assert pickle.loads(pickle.dumps(history)).media == history.media
    times = [item.pop("wall_time") for items in history.media.values() for item in items]
    assert times[:3] == [history["loss"].wall_times[index] for index in (0, 0, 1)]
    later = {"step": 7, "epoch": 1, "rank": 0}
    assert history.media == {
        "note": [
            {"step": 0, "epoch": 0, "rank": 0, "text": "first"},
            {"step": 0, "epoch": 0, "rank": 0, "text": "second"},
            {"step": 8, "epoch": 1, "rank": 0, "text": "at the end"},
        ],
        "table": [{**later, "columns": ["a"], "rows": [[1]]}],
        "image": [{**later, "data": png, "type": "image/png", "caption": "é"}],
    }
    with pytest.raises(KeyError, match=r"it is in \.media"):
        history["note"]


def test_any_text_reads_back(logged):
    for text in "", "a\0b\r\n\x1b[2J <b>*é*</b> 🙂", "÷Á" * 1000:
        assert logged("log_text", text)["text"] == text
    assert logged("log_text", "half \ud83d")["text"] == "half \\ud83d"


def test_a_table_is_the_same_in_each_of_its_forms(logged):
    columns = {"text": ["a", "b"], "score": [0.5, 1.5], "n": [1, 2], "ok": [True, False]}
    rows = [["a", 0.5, 1, True], ["b", 1.5, 2, False]]
    dicts = [dict(zip(columns, row)) for row in rows]
    arrays = {**columns, "score": torch.tensor([0.5, 1.5], requires_grad=True)}
    arrays.update(n=range(1, 3), ok=np.array([True, False]))
    frames = [pandas.DataFrame(columns), polars.DataFrame(columns), pyarrow.table(columns)]
    for form in dicts, iter(dicts), columns, arrays, *frames:
        table = logged("log_table", form)
        assert repr((table["columns"], table["rows"])) == repr((list(columns), rows))


def test_cells_keep_their_values_and_a_missing_one_is_none(logged):
    cells = [
        (None, None),
        (pandas.NA, None),
        (math.nan, math.nan),
        (-(2**63), -(2**63)),
        (2**70, 2**70),
        (np.float32(0.5), 0.5),
        (np.bool_(True), True),
        (torch.tensor(3), 3),
        (Fraction(1, 4), 0.25),
        ("=1+1\0", "=1+1\0"),
        ((1, "é", {"a": np.int8(2)}), [1, "é", {"a": 2}]),
        (np.eye(2), [[1.0, 0.0], [0.0, 1.0]]),
        ({(1, 2): 3}, "{(1, 2): 3}"),
        (datetime.date(2024, 2, 29), "2024-02-29"),
    ]
    table = logged("log_table", [{"x": given} for given, _ in cells] + [{7: "other"}])
    assert table["columns"] == ["x", "7"]
    assert repr(table["rows"]) == repr([[kept, None] for _, kept in cells] + [[None, "other"]])
    assert logged("log_table", {"a": []})["columns"] == ["a"]
    assert logged("log_table", [])["rows"] == []


def test_arrays_of_each_layout_and_type_give_the_same_pixels(logged):
    for channels in 1, 2, 3, 4:
        image = noise(5, 7, channels)
        planes = torch.from_numpy(image).permute(2, 0, 1)
        forms = [image, planes, planes[None], planes.numpy(), torch.from_numpy(image)]
        forms += [image / 255, image / 127.5 - 1, image.astype(">f4"), image.astype(np.int32)]
        forms += [image.astype(np.uint16) * 257, image[::-1].copy()[::-1], image.tolist()]
        forms += [(planes / 255).requires_grad_(), (planes / 255).half(), planes.bfloat16()]
        forms += [planes.long(), on_device(planes / 255)]
        for form in forms:
            assert np.array_equal(pixels_of(logged("log_image", form)), image.squeeze())


def test_a_shape_that_could_be_either_is_read_as_its_library_lays_images_out(logged):
    image = noise(3, 4, 3)
    assert np.array_equal(pixels_of(logged("log_image", image)), image)
    planes = torch.from_numpy(image)
    assert np.array_equal(pixels_of(logged("log_image", planes)), image.transpose(1, 2, 0))


def test_values_outside_the_range_are_clipped(logged):
    for values, expected in [
        ([-0.25, 0, 0.2, 1, 1.5, math.nan, math.inf, -math.inf], [0, 0, 51, 255, 255, 0, 255, 0]),
        ([-2.1, 0.2, 2.6], [0, 51, 255]),
        ([-5, 1, 300], [0, 1, 255]),
        ([True, False], [255, 0]),
    ]:
        for form in np.array([values]), torch.tensor([values]):
            assert pixels_of(logged("log_image", form)).tolist() == [expected]


def test_a_batch_is_a_grid_of_eight_to_a_line(logged):
    images = noise(10, 5, 6, 3)
    padded = [*images, *np.zeros_like(images[:6])]
    grid = np.vstack([np.hstack(padded[:8]), np.hstack(padded[8:])])
    for form in images, torch.from_numpy(images).permute(0, 3, 1, 2):
        assert np.array_equal(pixels_of(logged("log_image", form)), grid)


def test_files_are_kept_as_they_are_and_other_libraries_images_become_png(logged):
    image = noise(5, 7, 3)
    jpeg = logged("log_image", bytearray(file_of(image, "JPEG")))
    assert (jpeg["data"], jpeg["type"]) == (file_of(image, "JPEG"), "image/jpeg")
    assert (jpeg["caption"], logged("log_image", image, "")["caption"]) == (None, "")
    for mode in "RGB", "CMYK":
        given = Image.fromarray(image).convert(mode)
        assert np.array_equal(pixels_of(logged("log_image", given)), image)
    floats = Image.fromarray(np.float32([[0, 0.2]]))
    assert pixels_of(logged("log_image", floats)).tolist() == [[0, 51]]
    figure = Figure(figsize=(2, 1), dpi=50, facecolor="red")
    drawn = pixels_of(logged("log_image", figure))
    assert (drawn.shape, drawn[0, 0].tolist()) == ((50, 100, 4), [255, 0, 0, 255])

    assert np.array_equal(pixels_of(logged("log_image", jnp.array(image, jnp.bfloat16))), image)


def test_an_array_needs_no_imaging_package(tmp_path):
    script = """if True:
        import sys, numpy, steptally
        with steptally.Run(sys.argv[1]) as run:
            run.log_image("eye", numpy.eye(2))
        assert not {"PIL", "matplotlib", "torch"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert pixels_of(steptally.read(tmp_path).media["eye"][0]).tolist() == [[255, 0], [0, 255]]


@pytest.mark.parametrize("lag", [0, 2])
def test_an_evaluations_media_go_into_the_epochs_row_and_move_no_step(tmp_path, lag):
    with steptally.Run(tmp_path, lag=lag) as run:
        for _ in range(2):
            for _ in range(3):
                run.log("loss", 1)
                run.commit()
            run.log("val", 1, on_step=False, on_epoch=True)
            run.log_image("samples", np.eye(2))
            run.end_epoch()
    history = steptally.read(tmp_path)
    assert list(history["loss"].steps) == list(range(6))
    assert list(history["val"].steps) == [2, 5]
    assert [(item["step"], item["epoch"]) for item in history.media["samples"]] == [(2, 0), (5, 1)]


def test_a_refusal_says_why_and_leaves_the_run_as_it_was(tmp_path):
    png = file_of(noise(2, 2), "PNG")
    huge = np.broadcast_to(np.uint8(0), (100_000, 100_000))
    refusals = [
        ("log_text", [b"bytes"], TypeError, "the text must be a str, not bytes"),
        ("log_text", ["x" * (64 * MIB + 1)], ValueError, "more than 64 MiB"),
        ("log_table", ["text"], TypeError, "is no table"),
        ("log_table", [[[1, 2]]], TypeError, "row 0 is a value of type list"),
        ("log_table", [{"a": 1}], TypeError, "give a list of one dict"),
        ("log_table", [{"a": [1], "b": [1, 2]}], ValueError, "'a' has 1 values, and 'b' has 2"),
        ("log_table", [{1: [1], "1": [2]}], ValueError, 'two columns "1"'),
        ("log_table", [{"a": range(10**12)}], ValueError, "the limit is 4194304 cells"),
        ("log_table", [{"a": ["x" * MIB] * 10**5}], ValueError, "more than 64 MiB"),
        ("log_image", [tmp_path], TypeError, "for a file, give its bytes"),
        ("log_image", [b"GIF89a"], ValueError, "neither a PNG nor a JPEG"),
        ("log_image", [png + bytes(64 * MIB)], ValueError, "more than 64 MiB"),
        ("log_image", [png, 3], TypeError, "the caption must be a str"),
        ("log_image", [np.zeros(4)], ValueError, r"the shape \(4,\) is no image's"),
        ("log_image", [np.zeros((5, 5, 5))], ValueError, "1 to 4 channels.*has four axes"),
        ("log_image", [np.zeros((0, 4))], ValueError, "no pixels"),
        ("log_image", [np.zeros((2, 2), complex)], TypeError, "not a real number"),
        ("log_image", [torch.zeros(2, 2, device="meta")], ValueError, "meta device"),
        ("log_image", [huge], ValueError, "more than 67108864 pixels"),
    ]
    with steptally.Run(tmp_path) as run:
        run.log_text("kept", "yes")
        state = run.state_dict()
        for method, arguments, kind, reason in refusals:
            with pytest.raises(kind, match=f'cannot log "it": .*{reason}'):
                getattr(run, method)("it", *arguments)
        for call in run.log_text, run.log_table, run.log_image:
            for keyword in "step", "global_step":
                with pytest.raises(TypeError, match=r"takes no step; .*run\.commit\(step\)"):
                    call("it", "x", **{keyword: 3})
        for name in "", "a\0b", "x" * 5000, 7:
            with pytest.raises((TypeError, ValueError), match="name"):
                run.log_text(name, "text")
        assert run.state_dict() == state
    assert list(steptally.read(tmp_path).media) == ["kept"]
    with pytest.raises(steptally.Error, match="the run is closed"):
        run.log_text("late", "text")


def test_one_row_takes_256_mib():
    text = "x" * (63 * MIB)
    with steptally.Run() as run:
        for _ in range(4):
            run.log_text("long", text)
        with pytest.raises(ValueError, match="256 MiB at most; commit more often"):
            run.log_text("long", text)
        run.rewind(0)
        run.log_text("long", text)
        run.rewind(0)


def test_items_wait_in_order_behind_values_on_a_device_and_other_threads_commits(tmp_path):
    with steptally.Run(tmp_path, sync_every=4) as run:
        for step in range(10):
            run.log("loss", on_device(torch.tensor(1.0)))
            run.log_text("step", str(step))
            run.commit()
        run.flush()
        other = threading.Thread(target=lambda: [run.log_text("n", str(n)) for n in range(3000)])
        other.start()
        while other.is_alive():
            run.flush()
            run.commit()
    media = steptally.read(tmp_path).media
    assert [(item["step"], item["text"]) for item in media["step"]] == [
        (step, str(step)) for step in range(10)
    ]
    assert [item["text"] for item in media["n"]] == list(map(str, range(3000)))


def test_a_histogram_that_was_counted_elsewhere_is_kept_as_it_is(tmp_path):
    fields = {"edges": [0.1, 1.0, 4.0], "counts": [3, 0], "min": 0.2, "max": 0.7, "sum": 1.5}
    with steptally.Run(tmp_path) as run:
        run._log_buckets("h", **fields, nonfinite=2)
        for change in {"edges": [1, 0, 2]}, {"counts": [1]}, {"counts": [1, -1]}:
            with pytest.raises(ValueError, match='cannot log "h"'):
                run._log_buckets("h", **{**fields, **change})
    [found] = steptally.read(tmp_path).histograms["h"]
    del found["wall_time"]
    assert found == {"step": 0, "epoch": 0, **fields, "count": 3, "nonfinite": 2}

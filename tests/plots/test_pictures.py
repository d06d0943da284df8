import io
import logging
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from downslope.control import CancelledError, Control, current, using
from downslope.fitting import fit as fitting
from downslope.plots import pictures
from downslope.plots.spec import make_spec
from downslope.plots.timing import frame_steps
from downslope.schemas.plots import PlotOptions
from tests.plots.cases import CASES, LINE, ODD_NAMES


@pytest.fixture
def draw(context, parse):
    return lambda request, kind, context=context, **options: pictures.plot(
        parse(request), make_spec(kind, PlotOptions(**options)), context
    )


def frames(image):
    return [
        np.array(frame.convert("RGB"))
        for frame in ImageSequence.Iterator(Image.open(io.BytesIO(image)))
    ]


@pytest.mark.parametrize("case", CASES)
def test_awkward_requests_are_drawn_without_a_warning(draw, case):
    """Between them these three have every panel, and the last shares its room with `surface`."""
    for kind, options in [("summary", {}), ("cost", {}), ("batch_surface", {"frames": 2})]:
        last = frames(draw(CASES[case], kind, width=400, **options))[-1].astype(int)
        assert (np.ptp(last, axis=2) > 50).sum() > 10, "a run is drawn in colour"


@pytest.mark.parametrize("case", CASES)
def test_the_lessons_cope_with_awkward_requests(draw, case):
    for kind, options in [
        ("schedule", {}),
        ("modes", {}),
        ("stability", {}),
        ("surface", {"coordinates": "run"}),
    ]:
        assert np.ptp(frames(draw(CASES[case], kind, width=300, **options))[0]) > 50


@pytest.mark.parametrize("kind", ["summary", "surface"])
def test_names_stay_text_in_an_svg_and_out_of_the_logs(draw, caplog, recwarn, kind):
    caplog.set_level(logging.DEBUG)
    root = ElementTree.fromstring(draw(CASES["odd names"], kind, format="svg"))
    texts = [element.text for element in root.iter("{http://www.w3.org/2000/svg}text")]
    assert texts.count(ODD_NAMES[0]) >= 2, "on an axis and in the legend"
    assert any(text.startswith(r"价格 цена\x1b[0m\n") and "…" in text for text in texts)
    assert not recwarn
    assert "цена" not in caplog.text


def test_a_matplotlibrc_has_no_say_and_the_bytes_repeat(draw):
    for format in ("png", "svg", "pdf"):
        image = draw(CASES["line"], "fit", format=format)
        with matplotlib.rc_context(
            {"text.usetex": True, "figure.facecolor": "red", "savefig.bbox": "tight"}
        ):
            assert draw(CASES["line"], "fit", format=format) == image
            assert matplotlib.rcParams["figure.facecolor"] == "red"


@pytest.mark.parametrize("kind", ["fit", "contour", "batch_surface"])
def test_each_frame_is_what_a_full_redraw_gives(draw, laid_out, kind):
    options = {"format": "gif", "frames": 5, "width": 500}
    decoded = frames(draw(CASES["sgd"], kind, **options))
    with laid_out(CASES["sgd"], kind, **options) as (figure, film):
        assert len(decoded) == len(film.steps) == 5
        for step, frame in zip(film.steps, decoded, strict=True):
            for order, artist in enumerate(film.show(step)):
                artist.set_zorder(10 + order)
            figure.canvas.draw()
            figure.set_layout_engine("none")
            errors = np.abs(np.array(figure.canvas.buffer_rgba())[..., :3] - frame.astype(int))
            assert errors.mean() < 1
            assert (errors > 40).sum() < 10
            assert frame[0, 0].tolist() == [255, 255, 255]


@given(st.sets(st.integers(1, 10**12), max_size=300), st.integers(2, 200))
def test_frames_are_distinct_kept_steps_from_the_first_to_the_last(later, count):
    kept = np.array([0, *sorted(later)])
    steps = frame_steps(kept, count).tolist()
    assert steps == sorted(set(steps) & set(kept.tolist()))
    assert (len(steps), steps[0], steps[-1]) == (min(count, len(kept)), 0, kept[-1])


@pytest.mark.parametrize("kind", ["summary", "batch_surface"])
def test_a_finished_result_is_drawn_without_running_again(
    draw, context, parse, reply, monkeypatch, kind
):
    request, options = (
        CASES["sgd"],
        {"width": 400} | ({"frames": 4} if kind == "batch_surface" else {}),
    )
    direct, result = draw(request, kind, **options), reply(request)
    monkeypatch.delattr(fitting, "descend")
    assert (
        pictures.plot_result(
            parse(request), result, make_spec(kind, PlotOptions(**options)), context
        )
        == direct
    )


def test_pictures_drawn_at_once_are_those_drawn_in_turn(draw):
    jobs = [("fit", "png"), ("contour", "svg"), ("fit", "svg")]

    def one(job):
        return draw(CASES["odd names"], job[0], format=job[1], width=400)

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(one, jobs)) == list(map(one, jobs))


def test_a_run_that_is_out_of_time_is_drawn_so_far_and_says_so(draw, context):
    request = {"dataset": LINE, "optimizer": {"method": "adam", "max_steps": 10**12}}
    with using(Control(deadline=time.monotonic())):
        assert b"adam (out of time)" in draw(request, "cost", context, format="svg")


def test_a_film_that_is_out_of_time_skips_to_its_end(context, parse, reply):
    request, spec = CASES["line"], make_spec("fit", PlotOptions(format="gif", frames=5))
    result = reply(request)
    whole = frames(pictures.plot_result(parse(request), result, spec, context))
    with using(Control(deadline=0.0)):
        cut = frames(pictures.plot_result(parse(request), result, spec, context))
    np.testing.assert_array_equal(cut, [whole[0], whole[-1]])


def test_a_film_stops_when_it_is_cancelled(draw, context, monkeypatch):
    from downslope.plots import rendering

    def cancelling(frames, samples):
        next(frames)
        current().cancelled = True
        next(frames)

    monkeypatch.setattr(rendering, "encode_gif", cancelling)
    with using(Control()), pytest.raises(CancelledError):
        draw(CASES["line"], "fit", format="gif")
    assert not pictures._easel.locked()


def test_waiting_for_a_turn_ends_with_the_limit(serve):
    client = serve(max_wait_seconds=0.05)
    with pictures._easel:
        assert client.post("/v1/plots/fit", json={"dataset": LINE}).status_code == 503
    assert client.post("/v1/plots/fit", json={"dataset": LINE}).status_code == 200


def test_the_service_starts_without_matplotlib():
    code = (
        "import sys, downslope.api.app, downslope.cli.commands; print('matplotlib' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "False\n"
    )

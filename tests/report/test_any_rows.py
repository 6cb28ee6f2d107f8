import math

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.report.made import Written
from trysquare.archive.records import Row, Usage

NUMBERS = st.sampled_from([0, -3, 0.3, 0.1 + 0.2, 1e-30, 1e17, 1e100]) | st.floats(-1e6, 1e6)
SIZES = st.sampled_from([0, 1, 7, 10**12])
USAGES = st.builds(
    Usage, SIZES, output=SIZES, turns=st.none() | SIZES, cost=st.sampled_from([None, 0, 1e-9, 2])
)


@st.composite
def matrices(draw):
    tasks = draw(st.sampled_from([[None], ["a", "b"], list("abcdef")]))
    values = st.none() | draw(st.sampled_from([st.booleans(), NUMBERS, st.just(1e17)]))
    rows = st.builds(
        Row,
        cell=st.sampled_from(["a / x", "a / y", "b / x", "b / y"]),
        task=st.sampled_from(tasks),
        usage=st.none() | USAGES,
        duration=st.sampled_from([None, 0.0, 0.001, 900.0]),
        metrics=st.fixed_dictionaries({"tests": values, "ok": st.sampled_from([True, True, False, None])}),
    )
    return draw(st.lists(rows, min_size=1, max_size=5) | st.lists(rows, min_size=20, max_size=30))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(matrices(), st.sampled_from([None, "higher"]))
def test_any_rows_give_a_report_whose_figures_are_all_numbers(tmp_path_factory, rows, better):
    axes = {"one": ("a", "b"), "two": ("x", "y")}
    written = Written(
        tmp_path_factory.mktemp("any"), rows, axes=axes, validity=("ok",), better=better, draws=100
    )
    for gap in (gap for table in ("means", "gaps", "factors", "task_gaps") for gap in written.json[table]):
        low, high = (
            end if end is not None else way * math.inf for end, way in ((gap["low"], -1), (gap["high"], 1))
        )
        assert low <= high
        assert 0 <= gap["p"] <= 1
        holds_null = low <= (gap["kind"] == "ratio") <= high
        assert not (gap["established"] and holds_null)
        assert gap["established"] or holds_null or gap not in written.json["means"]
    assert not any(word in written.md + written.html for word in ("nan", "inf%", " inf ", "None"))

from datetime import UTC, datetime

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from tests.report.made import cell, experiment, row
from trysquare.stats.baseline import Baseline, Design
from trysquare.stats.boundaries import Look, boundaries, repeated_p
from trysquare.stats.looks import take
from trysquare.stats.power import _of_rates, power

LOOKS = (5, 10, 15, 20, 30, 40)
PLANS = [LOOKS, (10, 20), (4, 6, 8, 10, 12), (19, 20), tuple(range(2, 42, 2))]


def verdict(rows, look, **keys):
    return take(experiment(rows, looks=LOOKS, **keys), rows, "new", look).why


@pytest.mark.parametrize("looks", PLANS)
def test_a_normal_score_crosses_the_boundaries_no_more_often_than_the_ceiling(looks):
    steps = np.random.default_rng(1).standard_normal((100_000, len(looks))) * np.sqrt(np.diff([0, *looks]))
    chances = 2 * stats.norm.sf(np.abs(steps.cumsum(axis=1)) / np.sqrt(looks))
    levels = [look.level for look in boundaries(looks).values()]
    crossed = (chances < levels).any(axis=1).mean()
    assert crossed == pytest.approx(0.06, abs=0.002) or (levels[-1] == 0.05 and crossed < 0.06)


@pytest.mark.parametrize("looks", PLANS)
@pytest.mark.parametrize("cells", [2, 6])
def test_equal_rates_get_a_claim_at_most_one_time_in_twenty_wherever_they_stop(looks, cells):
    stages = [
        (look._replace(futile=1.0), look.repetitions) for look in Design(looks[-1], 0, looks, cells).stages
    ]
    assert max(_of_rates(stages, rate / 50, rate / 50).chance for rate in range(1, 26)) <= 0.05 / (cells - 1)


def test_looks_cost_at_most_five_points_of_power_between_rates_of_5_and_95_percent():
    for low in range(1, 10):
        for high in range(low + 1, 21 - low):
            fixed, looked = (
                power(Design(40, 0, n), Baseline(low / 20), (high - low) / 20) for n in ((), LOOKS)
            )
            assert fixed.chance - looked.chance <= 0.05


def test_one_look_is_the_fixed_design():
    assert boundaries((10,)) == {10: Look(10, 0.05, 1.0)}


@pytest.mark.parametrize("look", LOOKS)
def test_the_repeated_p_is_the_ceiling_on_the_boundary_and_rises_with_p(look):
    assert repeated_p(LOOKS, look, boundaries(LOOKS)[look].level) == pytest.approx(0.06, abs=1e-4)
    raw = [0, *np.geomspace(1e-9, 1, 200)]
    repeated = [repeated_p(LOOKS, look, p) for p in raw]
    assert repeated == sorted(repeated)
    assert all(p <= own <= 1 for p, own in zip(raw, repeated, strict=True))


@pytest.mark.parametrize(
    ("scores", "look", "why"),
    [
        ((5, 0), 5, "established"),
        ((0, 5), 5, "established"),
        ((5, 1), 5, None),
        ((10, 10), 10, None),
        ((15, 15), 15, "futile"),
        ((10, 11), 20, "futile"),
        ((8, 14), 20, None),
    ],
)
def test_a_cell_stops_when_its_gap_is_plain_or_plainly_out_of_reach(scores, look, why):
    assert verdict([*cell("base", scores[0], look), *cell("new", scores[1], look)], look) == why


def test_later_runs_and_the_runs_of_other_cells_have_no_say():
    rows = [*cell("base", 5, 20), *cell("new", 0, 5), *cell("other", 3, 20)]
    rows += [row("new", n, tests=True) for n in range(5, 10)]
    assert verdict(rows, 5) == "established"
    assert verdict(rows, 10) is None


def test_a_star_that_is_withheld_does_not_stop_its_cell():
    rows = [*cell("base", 20, 20, ok=True), *(row("new", n, tests=False, ok=n < 10) for n in range(20))]
    assert verdict(rows, 20) == "established"
    assert verdict(rows, 20, validity=("ok",)) is None


def test_more_cells_make_a_stop_harder_to_earn():
    rows = [*cell("base", 5, 5), *cell("new", 0, 5)]
    assert verdict(rows, 5) == "established"
    assert verdict(rows + [r for name in "abcd" for r in cell(name, 5, 5)], 5) is None


def test_a_gap_to_an_old_reference_does_not_stop_its_cell():
    rows = [*cell("base", 0, 10), *cell("new", 10, 10)]
    dated = [replace(r, started=datetime(2030, 1 + (r.cell == "new"), 1, tzinfo=UTC)) for r in rows]
    assert (verdict(rows, 10), verdict(dated, 10)) == ("established", None)


def test_a_cell_with_nothing_judged_goes_on():
    assert verdict([*cell("base", 20, 20), *(row("new", n, tests=None) for n in range(20))], 20) is None

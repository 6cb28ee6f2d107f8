"""Splitting a rules file, and the mixes of its parts."""

from itertools import combinations

import numpy as np
import pytest

from trysquare.ablation.design import mixes
from trysquare.ablation.parts import Rules

TEXT = """---
name: rules
---
# Project

## Build

Use make.

```sh
# not a heading
- nor a bullet
```

### Fast

- Skip the docs.
  - Even the index.
- Use *ccache*.

Style
-----
Be brief.

## Build
Again."""


def titles(rules):
    return [part.title for part in rules.parts]


@pytest.mark.parametrize(
    ("by", "found"),
    [
        ("heading", ["Build", "Fast", "Style", "Build (2)"]),
        ("bullet", ["Build", "Skip the docs.", "Use *ccache*.", "Style", "Build (2)"]),
    ],
)
def test_all_the_parts_make_the_file_and_none_leave_only_its_front_matter(by, found):
    rules = Rules(TEXT, by)
    assert titles(rules) == found
    assert (rules.text(rules.parts), rules.text([])) == (TEXT, "---\nname: rules\n---\n")


def test_a_part_keeps_the_headings_above_it_and_its_own_bullets():
    rules = Rules(TEXT, "bullet")
    kept = "# Project\n\n## Build\n\n### Fast\n\n- Skip the docs.\n  - Even the index.\n"
    assert rules.text(rules.parts[1:2]).endswith(f"---\n{kept}")


def test_text_before_any_heading_is_a_part_and_no_two_parts_share_a_title():
    rules = Rules("Hello.\n# A\none\n# A (2)\ntwo\n# A\nthree\n", "heading")
    assert titles(rules) == ["(before the first heading)", "A", "A (2)", "A (3)"]
    assert [part.tokens for part in rules.parts] == [2, 2, 3, 3]


def test_every_design_is_balanced_and_starts_with_the_whole_file():
    for parts in range(2, 101):
        design = mixes(parts)
        signs = 2 * np.array([(True, *mix) for mix in design]) - 1
        assert (signs.T @ signs == len(design) * np.eye(parts + 1)).all()
        assert all(design[0])
        assert len(set(design)) == len(design)


@pytest.mark.parametrize(("parts", "cells"), [(8, 16), (12, 24), (13, 32)])
def test_what_two_parts_do_together_does_not_look_like_a_third(parts, cells):
    signs = 2 * np.array(mixes(parts)) - 1
    worst = max(abs(signs[:, three].prod(axis=1).mean()) for three in combinations(range(parts), 3))
    assert (len(signs), worst) == (cells, 0)

import itertools

import pytest

from trysquare.assay.globs import matches


@pytest.mark.parametrize(
    ("glob", "yes", "no"),
    [
        ("**/src/**/App.java", "src/main/App.java", "src/main/MyApp.java"),
        ("**/src/**/App.java", "web/src/App.java", "websrc/App.java"),
        ("a/**/**/b", "a/b", "a/xb"),
        ("**/test*/**/*.py", "tests/x.py", "src/x.py"),
        ("src/**", "src/a/b", "src.txt"),
        ("**/gen/**", "gen/a", "regen/a"),
        ("**.md", "docs/a.md", "a.mdx"),
        ("app/[id]", "app/[id]/page.js", "app/id/page.js"),
    ],
)
def test_a_glob_covers_what_it_says(glob, yes, no):
    assert (matches(yes, [glob]), matches(no, [glob])) == (True, False)


def test_each_double_star_stands_for_its_own_number_of_folders():
    for above in itertools.product(["", "x/", "x/y/"], repeat=3):
        assert matches("{}a/{}b/{}c".format(*above), ["**/a/**/b/**/c"])
        assert not matches("{}b/{}a/{}c".format(*above), ["**/a/**/b/**/c"])


def test_an_edit_under_two_double_stars_is_in_scope(lab):
    lab.one_cell()
    lab.scenario["task"]["scope"] = ["**/src/**/App.java"]
    lab.scenario["validation"][0]["metrics"].append("in_scope")
    lab.agent("mkdir src/main; echo x > src/main/App.java")
    lab("run")
    assert lab.row()["metrics"]["in_scope"] is True

import pytest

from tests.support import commit
from trysquare.suites import history
from trysquare.suites.acceptance import acceptance
from trysquare.suites.interface import interface
from trysquare.suites.literals import expected_outputs, is_stated, needed_literals
from trysquare.suites.new_names import needed_names
from trysquare.suites.prompts import draft_prompt
from trysquare.suites.source_text import SourceText, patched_files


def test_a_prompt_keeps_the_request_and_loses_the_answer():
    code = patched_files(
        "+++ b/a.py\n@@ -1,2 +1,3 @@\n def mean(xs):\n-    return sum(xs)\n"
        "+    return sum(xs) / len(xs)\n+    # Fix the mean\n"
    )
    message = (
        "Fix the mean (#12)\n\nIn `def mean(xs):` use `return sum(xs) / len(xs)`.\n\n"
        "@@ -1 +1 @@\n-old\n+new\n\nhttps://example.org/o/r/pull/12\n\nSigned-off-by: A <a@example.org>\n"
    )
    assert draft_prompt(message, [], code, "") == "Fix the mean\n\nIn `def mean(xs):` use `[...]`.\n"
    assert draft_prompt("return sum(xs) / len(xs)", [], code, "") == ""


@pytest.mark.parametrize(
    ("path", "before", "after", "test", "names", "shown"),
    [
        (
            "a.py",
            "class Box:\n    def get(self): pass\n",
            "import functools\nLIMIT = 3\nclass Box:\n    def get(\n        self, strict: bool = False\n"
            "    ) -> int:  # BODY\n        total = functools.reduce(BODY)\n        self.hits = total\n"
            "        def inner(): pass\n        raise ValueError(f'nothing found for {BODY}')\n"
            "def unused(): pass\n",
            "import functools\nfrom a import LIMIT\n# unused\ndef inner(): pass\n"
            "total = functools.reduce(Box().get(strict=True).hits, inner, 'nothing found')\n",
            {"LIMIT", "strict", "hits"},
            [
                "class Box:\n    def get(\n        self, strict: bool = False\n    ) -> int:\n",
                "`nothing found`",
            ],
        ),
        (
            "a.js",
            "class Box {\n}\n",
            "class Box {\n  text = `a\nb`;\n  /** Opens it. */\n  open(wide) {\n    const found = BODY;\n"
            "    if (options.gently) {\n"
            "    }\n  }\n}\nexports.shut = (box) => BODY;\n",
            "const found = new Box().open({ gently: true }); shut(found); it('is wide', () => {});\n",
            {"open", "gently", "shut"},
            ["class Box\n  /** Opens it. */\n  open(wide)\n", "exports.shut = (box)\n", "`gently`"],
        ),
        (
            "a.go",
            "package a\n",
            "package a\n\n// Open opens it.\nfunc (b *Box) Open(v interface{}) error {\n\treturn BODY\n}\n"
            "type Box struct {\n\tWidth int\n}\n",
            "func TestOpen(t *testing.T) { (&Box{Width: 1}).Open(nil) }\n",
            {"Open", "Box", "Width"},
            ["// Open opens it.\nfunc (b *Box) Open(v interface{}) error\n", "type Box struct\n"],
        ),
        (
            "a.rs",
            "pub enum Kind {\n    Old,\n}\n",
            "pub enum Kind {\n    Old,\n    Fresh(u8),\n}\n"
            "pub fn first<'a>(text: &'a str) -> &'a str { BODY }\n",
            "fn t() { first(Kind::Fresh(1)); }\n",
            {"first", "Fresh"},
            ["pub fn first<'a>(text: &'a str) -> &'a str\n"],
        ),
    ],
    ids=["python", "javascript", "go", "rust"],
)
def test_the_interface_has_the_new_names_that_tests_use_and_no_body(
    tmp_path, path, before, after, test, names, shown
):
    parent = commit(tmp_path, {path: before})
    change = history.Commit(commit(tmp_path, {path: after, f"tests/{path}": test}), [parent])
    parts = history.split(tmp_path, change, history.TEST_GLOBS, 500, ())
    needed = needed_names(parts.code, parts.test_changes, tmp_path, parent)
    assert needed.keys() == names
    literals = needed_literals(parts.code, parts.test_changes, tmp_path, parent)
    section = interface(parts.code, parts.test_changes, needed, literals)
    assert [text for text in (*names, *shown) if text not in section] == []
    assert [word for word in ("BODY", "inner", "unused") if word in section] == []


@pytest.mark.parametrize(
    ("path", "before", "after", "test", "literals", "outputs"),
    [
        (
            "a.py",
            "OLD = 'known text', 'no such key'\n",
            "OLD = 'known text', f'no such key {key}!'\nrow = {'ttl': 4096, 'inner': 77}\n"
            "raise E(f'size must be positive (got {size})')\n",
            "assert row['ttl'] == 4096, 'my own words'\nassert 'known text'\nassert 'no such key k!'\n"
            "raises(E, match=r'^size must be positive \\(got \\d+')\n",
            ["ttl", "size must be positive (got", "4096"],
            ["no such key k!"],
        ),
        (
            "a.js",
            "",
            "const tty = require('node:tty');\nflag('--dry');\n"
            "fail(`cannot combine ${a} with it`, 'sorted order');\n",
            "const tty = require('node:tty');\nit('keeps sorted order', () => {\n"
            "  expect(run('x --dry')).toThrow(/cannot combine/);\n});\n",
            ["--dry", "cannot combine"],
            ["cannot combine"],
        ),
        (
            "a.go",
            "package a\n",
            'package a\nimport (\n\t"encoding/csv"\n)\n'
            'var e = fmt.Errorf("bad value %q", "unexpected error")\n',
            'import (\n\t"encoding/csv"\n)\nwant := `bad value "x"`\n\tt.Fatalf("unexpected error")\n',
            ["bad value"],
            ['bad value "x"'],
        ),
        (
            "b.go",
            "package b\n",
            "package b\nvar line = name + suffix + usage\n",
            'set("a plain input")\nwant := "--flag[=true]  its usage"\n',
            [],
            ["--flag[=true]  its usage"],
        ),
    ],
    ids=["python", "javascript", "go", "put together"],
)
def test_only_the_texts_that_tests_expect_of_the_solution_are_given(
    tmp_path, path, before, after, test, literals, outputs
):
    parent = commit(tmp_path, {path: before})
    change = history.Commit(commit(tmp_path, {path: after, f"tests/{path}": test}), [parent])
    parts = history.split(tmp_path, change, history.TEST_GLOBS, 500, ())
    assert needed_literals(parts.code, parts.test_changes, tmp_path, parent) == literals
    assert expected_outputs(parts.code, parts.test_changes, tmp_path, parent) == outputs


def test_a_text_is_stated_across_lines_but_not_inside_a_word():
    assert is_stated("no such key:", "It says no such\n  key: and stops.")
    assert not is_stated("ttl", "A little more.")


def test_the_goal_names_the_tests_that_need_the_work_and_quotes_none_of_them():
    lines = ["def test_old(): pass", "def test_new(): pass", "def test_changed():", "    assert count() == 2"]
    fates = {"test_old": "did not run", "test_new[2]": "did not run", "test_changed": "failed"}
    unmet = {f"test_a.py::{name}": fate for name, fate in fates.items()}
    section = acceptance(unmet, [SourceText("test_a.py", lines, {1, 3})])
    assert section.endswith("\n\n- `test_new[2]`\n- `test_changed`\n")

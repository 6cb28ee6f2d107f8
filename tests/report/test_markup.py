"""Users' and agents' text stays text."""

import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from tests.report import made
from tests.support import need
from trysquare import report
from trysquare.archive.records import Event
from trysquare.report.text import markdown

MARKUP = (
    "\"'></title></style></pre></svg><script>document.documentElement.dataset.ran=1</script>"
    "<img src=/fetched onerror=document.documentElement.dataset.ran=1>"
    " | `a` *b* [c](/d) ![e](/f) \x1b[31m\u202e"
)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """With markup wherever text can be."""
    names = [f"{a} / {b}" for a in ("a", MARKUP) for b in ("x", f"{MARKUP}y")]
    rows = [
        replace(
            made.row(name, n, task, **{MARKUP: n > 0 or name == names[0], "note": MARKUP}),
            reasons={MARKUP: MARKUP},
            detail=MARKUP,
        )
        for name in names
        for task in ("t", MARKUP)
        for n in range(2)
    ]
    events = [Event("tool", MARKUP, MARKUP, {MARKUP: MARKUP}), Event("assistant", MARKUP)]
    folder = made.archive(tmp_path_factory.mktemp("markup"), rows, f"@@\n+{MARKUP}\n".encode(), events)
    axes = {MARKUP: ("a", MARKUP), "two": ("x", f"{MARKUP}y")}
    experiment = made.experiment(rows, axes, MARKUP, MARKUP, criterion=MARKUP, reference=names[-1], draws=100)
    for name in experiment.cells:
        experiment.cells[name] = replace(experiment.cells[name], description=MARKUP)
    made.keep_scenario(experiment, folder, lambda text: text and MARKUP)
    report.write(experiment, made.measures(rows, stale=names[2:]), folder, pages=True)
    assert folder.synthesis(".html").read_text().count('<dd class="text">&#34;&#39;&gt;&lt;/title&gt;') == 2
    return folder


def rendered(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)


def test_markup_in_names_makes_no_element_in_the_markdown_and_leaves_its_tables_whole(archive):
    source = archive.synthesis(".md").read_text()
    tags = set(re.findall(r"<(\w+)", rendered(source)))
    structure = "h1 h2 p strong ul li blockquote details summary table thead tbody tr th td"
    assert tags == set(structure.split())
    for table in re.findall(r"(?m)(?:^\|.*\n)+", source):
        assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table.splitlines()}) == 1


@pytest.mark.parametrize(
    "text",
    [
        "# a",
        "- a",
        "+ a",
        "1. a",
        "2027) a",
        "---",
        "* a",
        "_a_ b_c",
        "a\\|b",
        "~~a~~",
        "**a**",
        "a * b",
        "`a`",
    ],
)
def test_escaped_text_reads_back_as_it_was(text):
    assert rendered(markdown(text)) == f"<p>{text}</p>\n"


def test_the_terminal_gets_no_control_character(archive):
    assert all(line.isprintable() for line in report.summary(archive).split("\n"))


@pytest.mark.slow
def test_a_browser_fetches_nothing_and_runs_nothing(archive, tmp_path):
    chromium = shutil.which("chromium")
    need(chromium, "chromium is not on PATH")
    pages = {"synthesis": archive.synthesis(".html"), "run": sorted(archive.pages.glob("*.html"))[0]}
    for name, page in pages.items():
        # Without the page's security policy, which would hide a failure to escape.
        text, removed = re.subn("<meta http-equiv.*\n", "", page.read_text())
        assert removed == 1
        assert not re.search(r"https?:|url\(|@import", text)
        (tmp_path / f"{name}.html").write_text(text)
    (tmp_path / "unescaped.html").write_text(f'<link rel="icon" href="data:,">{MARKUP}')
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    def visit(name):
        requests.clear()
        flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
        flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (
            os.geteuid() == 0
        )
        address = f"http://127.0.0.1:{server.server_port}/{name}.html"
        command = [chromium, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", address]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
        assert "dataset.ran" in dom
        return 'data-ran="1"' in dom, [path for path in requests if path != f"/{name}.html"]

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            assert visit("unescaped") == (True, ["/fetched"])
            assert visit("synthesis") == visit("run") == (False, [])
        finally:
            server.shutdown()

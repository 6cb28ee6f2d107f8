"""Fills the report's templates, and escapes everything that they print."""

from functools import cache
from pathlib import Path

import jinja2

from trysquare.report import text
from trysquare.spec.model import digest
from trysquare.wording import counted


def fill(template: str, **values: object) -> bytes:
    page = _environment(html=template.endswith(".html")).get_template(template).render(values)
    return text.printable(page).encode()


@cache
def _environment(html: bool) -> jinja2.Environment:
    # Compiling takes longer than the statistics. What it gives depends on the settings below too.
    settings = digest(Path(__file__).read_bytes() + jinja2.__version__.encode())[:16]
    environment = jinja2.Environment(
        bytecode_cache=jinja2.FileSystemBytecodeCache(pattern=f"trysquare-{settings}-%s"),
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=html,
        finalize=None if html else text.markdown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,  # Folding constants costs more than it saves.
    )
    environment.filters.update(counted=counted, unbroken=text.unbroken)
    return environment

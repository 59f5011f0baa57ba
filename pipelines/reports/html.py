"""Self-contained HTML pages. Every value is escaped, since names and labels are users' text."""

from pathlib import Path

import jinja2
from markupsafe import Markup

from cropscout.curation.common.files import replacing
from cropscout.curation.common.text import area_in_words, percent

_FOLDER = Path(__file__).with_name("templates")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["verbatim"] = lambda name: Markup((_FOLDER / name).read_text("utf-8"))
_TEMPLATES.filters |= {"area": area_in_words, "percent": percent}
_TEMPLATES.filters["count"] = "{:,}".format
_TEMPLATES.filters["figure"] = lambda value: "n/a" if value is None else f"{value:.3f}"


def write_page(path: Path, template: str, **values: object) -> None:
    page = _TEMPLATES.get_template(template).render(values)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")

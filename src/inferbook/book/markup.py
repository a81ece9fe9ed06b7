"""The book's own pieces of HTML. They do without `inferbook.report`, whose imports would delay every build."""

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("inferbook.book"), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)


def render(template: str, **values: object) -> str:
    """Return a template of book/templates, filled in with escaped text."""
    return _TEMPLATES.get_template(f"{template}.html").render(values).strip()

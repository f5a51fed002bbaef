"""Runs an audit and writes its page."""

import base64
import datetime
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from boxwood.backends import get_backend
from boxwood.backends.base import Backend
from boxwood.data.moves import Moves, checked
from boxwood.data.names import is_per_column
from boxwood.errors import InputError
from boxwood.report import tables
from boxwood.report.audit import Audit, Auditor
from boxwood.run.environment import environment
from boxwood.tasks.options import Options
from boxwood.writing import check_destination, json_text, write_text

_COLUMNS_DRAWN = 10


def write_report(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    out: str | os.PathLike[str],
    epsilon: Any = None,
    norm: str | float = "inf",
    within: float | str | None = None,
    training: tuple[Any, Any] | None = None,
    title: str | None = None,
    curve_rows: int = 1000,
    overwrite: bool = False,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> Audit:
    """Verify the rows, and write one self-contained HTML page about them to `out`.

    Args:
        training: The training rows and their labels, which add a column of trust scores.
        title: The page's heading.
        curve_rows: The curve is drawn from a random sample of at most this many rows.
        overwrite: Replace a file that is there.

    The other arguments are `verify`'s.
    """
    if not (find_spec("jinja2") and find_spec("matplotlib")):
        raise InputError("a report needs Jinja2 and matplotlib; install Boxwood with its `plot` extra")
    check_destination(Path(out), overwrite=overwrite)
    options = Options(backend, timeout, n_jobs, progress)
    audit = Auditor(options, curve_rows).audit(model, X, y, epsilon, norm, within, training, checked(moves))
    write_text(Path(out), _render(audit, options, title, _unit_of_distance(epsilon, moves.get("scale"))))
    return audit


def _unit_of_distance(epsilon: Any, scale: Any) -> str:
    if is_per_column(epsilon) or isinstance(epsilon, str):
        return "as a multiple of the change that the column is allowed"
    if isinstance(scale, str):
        spreads = {"iqr": "interquartile range", "std": "standard deviation", "range": "range"}
        return (
            f"as a multiple of the column's {spreads[scale]}"
            if scale in spreads
            else f"as a multiple of {scale} of its value"
        )
    return "in the column's own units" if scale is None else "as a multiple of the column's scale"


def _render(audit: Audit, options: Options, title: str | None, unit: str) -> str:
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters.update(count="{:,}".format, share=_share)
    result = audit.verification
    return pages.get_template("page.html").render(
        title=title or f"Robustness of a {result.model.kind}",
        date=datetime.date.today().isoformat(),
        audit=audit,
        model=result.model,
        backend=get_backend(options.backend).name,
        timeout=options.timeout or np.inf,
        has_labels=result.question.labels is not None,
        within=result.question.within,
        norm=audit.curve.norm,
        summary=result.summary(),
        unit=unit,
        allowed=tables.allowed_changes(audit),
        classes=tables.by_class(audit),
        fragile=tables.most_fragile(audit),
        # With no `<` left in it, nothing in the data can end the script element that holds it.
        rows_json=json_text(tables.all_rows(audit)).replace("<", r"\u003c"),
        pictures=_pictures(audit),
        environment=environment(),
    )


def _share(part: int, whole: int) -> str:
    """Never rounded to all or none."""
    share = part / whole
    return f"{np.clip(share, 0.001, 0.999) if 0 < share < 1 else share:.1%}"


def _pictures(audit: Audit) -> dict[str, str]:
    import matplotlib

    from boxwood import plot
    from boxwood.plot.style import GREY, new_figure, picture_bytes

    curve, columns = new_figure(4.8, 3.3), new_figure(4.8, 3.3)
    finite = audit.curve.upper[np.isfinite(audit.curve.upper)]
    edge = audit.radius if np.isfinite(audit.radius) else 0.0
    up_to = max(1.5 * edge, 1.05 * np.quantile(finite, 0.95) if len(finite) else 0.0)
    ax = plot.accuracy_curve(audit.curve, up_to=up_to, ax=curve.subplots())
    if edge:
        ax.axvline(edge, color=GREY, linestyle="--", linewidth=1, label="the box that was checked")
        ax.legend(loc="upper right", fontsize=9)
    plot.column_use(audit.curve, top=_COLUMNS_DRAWN, ax=columns.subplots())
    with matplotlib.rc_context({"svg.fonttype": "none"}):  # the browser has fonts for every script
        return {
            name: base64.b64encode(picture_bytes(figure, "svg")).decode()
            for name, figure in (("curve", curve), ("columns", columns))
        }

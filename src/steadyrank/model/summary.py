"""What was modelled, what was chosen and how well it predicts."""

import textwrap
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from steadyrank.convex.tuning.record import Search
from steadyrank.core.errors import option
from steadyrank.model.classes import count_contradictions
from steadyrank.model.detection_notes import censoring_note, nondetect_hint
from steadyrank.model.fraud import pushed_labels
from steadyrank.model.gaps import about_time
from steadyrank.model.parts import ModelParts
from steadyrank.model.review import FALSE_ALARM

_NAMES_SHOWN = 12
_KINDS = {
    "table": "table (a unit for each column)",
    "ratings": "ratings (one scale, offsets both ways)",
    "choices": "choices (what is absent was not chosen)",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as text; `to_dict` gives the same facts."""

    method: str
    kind: str
    shape: tuple[int, int]
    observations: int
    rank: int
    explained_variance: float
    held_out_error: float | None
    baseline_error: float | None
    outliers: int
    false_alarm: float
    bounds: tuple[float | None, float | None]
    modelled: list[Any] | None  # None unless the data is a wide frame
    left_out: dict[str, str]
    logged: list[Any]
    signed: list[Any]  # columns whose estimates keep the sign of their observations
    empty_columns: list[Any]
    categories: list[Any]
    contradictions: int
    unfilled_text: list[Any]  # columns with gaps that `categories` would fill
    col_bounds: dict[str, tuple[float | None, float | None]]
    censored: str
    nondetect_hint: str
    search: Search | None
    # The level and the words of a quick `theory.trust`; None after `fold_in` or on a cluster.
    trust: str | None
    verdict: str | None
    # The share of held-out choices in lists of 10, and in lists by popularity; None if not measured.
    recall: float | None
    popular_recall: float | None
    lists_by: str | None  # "choice"; "rating" where choices cannot be foretold; "later" before the first use
    time: str | None  # how the rows' times were used; None if they have none
    pushed: list[Any]  # columns with suspect lines, which the model of choices leaves out

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        lines = [
            textwrap.fill(text, 100, initial_indent=f"{title:<16}", subsequent_indent=" " * 16)
            for title, text in self._facts().items()
            if text
        ]
        return "\n".join(lines)

    def _facts(self) -> dict[str, str]:
        height, width = self.shape
        share = self.observations / (height * width)
        facts = {
            "Data": f"{height:,} rows x {width:,} columns, {self.observations:,} observations "
            f"({100 * share:.3g}% of the cells)",
            "Read as": _KINDS[self.kind],
            "Modelled": _listed(self.modelled or []),
            "Left out": _listed([f"{name} ({reason})" for name, reason in self.left_out.items()]),
            "Categories": _listed(self.categories)
            + f"; cells that contradict their rows: {self.contradictions:,}" * bool(self.categories),
            "Gaps left in": _listed(self.unfilled_text)
            + f"; {option('categories', True)} fills text of few levels" * bool(self.unfilled_text),
            "Never observed": _listed(self.empty_columns),
            "Censored": self.censored,
            "Not detected?": self.nondetect_hint,
            "Log scale": "every column" if len(self.logged) == width else _listed(self.logged),
            "Sign kept": "every column" if len(self.signed) == width else _listed(self.signed),
            "Bounds": _range(*self.bounds)
            or _listed([f"{name} {_range(*pair)}" for name, pair in self.col_bounds.items()]),
            "Time": self.time or "",
            "Method": self._method(),
            "Rank": f"{self.rank}, which explains {self.explained_variance:.0%} of the variance",
            "Held-out error": self._errors(),
            "Outliers": f"{self.outliers:,} cells; at a false-alarm rate of {self.false_alarm:g}, "
            f"clean data would give about {self.false_alarm * self.observations:,.1f}",
            "Trust": self.verdict or "",
            "Lists": self._lists(),
            "Pushed": _listed(self.pushed) + "; the groups name the accounts" * bool(self.pushed),
        }
        if self.kind == "choices":
            facts |= dict.fromkeys(["Held-out error", "Outliers"], "")
            facts |= {"Method": "each column regressed on the others", "Rank": str(self.rank)}
        return facts

    def _lists(self) -> str:
        if self.lists_by == "later":
            return f"their model is fitted on first use; {option('lists', True)} gives its recall"
        if self.recall is None:
            return "ordered by rating: too few choices to learn from" * (self.lists_by == "rating")
        text = f"recall@10 of held-out choices {self.recall:.3f}"
        text += f", against {self.popular_recall:.3f} for popularity"
        return text + "; that is too near chance, so they are ordered by rating" * (self.lists_by == "rating")

    def _method(self) -> str:
        if (search := self.search) is None:
            return "auto (empirical Bayes; no optimality certificate)"
        loss = search.loss + ("" if search.kappa is None else f" with kappa {search.kappa:.3g}")
        state = "certified" if search.converged else "not converged"
        return f"convex ({loss}, penalty {search.penalty:.3g}); duality gap {search.gap:.1e}, {state}"

    def _errors(self) -> str:
        if self.held_out_error is None or self.baseline_error is None:
            return "not measured"
        unit = "column scales" if self.kind == "table" else "log units" if self.logged else "the data's units"
        return (
            f"{self.held_out_error:.3g}, against {self.baseline_error:.3g} for the column centres alone "
            f"(root mean square in {unit}, without gross outliers)"
        )


def summarise(model: ModelParts, lists: bool) -> Summary:
    from steadyrank.theory import trust

    layout, name = model.table.layout, model.table.cols.name
    of_values = model.kind != "choices"
    trusted = trust(model, quick=True) if of_values and not (model.is_folded or model.row_facts) else None
    choices, log = model.choices.get() if lists else model.choices.fitted, model.choices.log
    lists_by = "later" if log else None
    if choices:
        lists_by = "rating" if of_values and not choices.informative else "choice"
    walls = model.scale.walls if model.scale.walls.size else np.array([[-np.inf], [np.inf]])
    signed = (walls[0] >= 0) | (walls[1] <= 0)
    # Walls at 0 alone are told as signs.
    common = walls[0].min(), walls[1].max()
    told = np.isfinite(common).all() and not model.scale.col_bounds.size
    low, high = common if told else (model.scale.low, model.scale.high)
    return Summary(
        method=model.method,
        kind=model.kind,
        shape=model.shape,
        observations=int(model.row_counts.sum()),
        rank=model.rank,
        explained_variance=float(model.explained_variance_ratio.sum()),
        held_out_error=_finite(model.posterior.held_out.model),
        baseline_error=_finite(model.posterior.held_out.baseline),
        outliers=len(model.review().flagged.places) if of_values else 0,
        false_alarm=FALSE_ALARM,
        bounds=(_finite(low), _finite(high)),
        modelled=model.columns[~model.table.indicators].tolist()
        if layout.backend and not layout.long
        else None,
        left_out={str(column): reason for column, reason in layout.left_out.items()},
        logged=[name(col) for col in np.flatnonzero(model.scale.logged)],
        signed=[name(col) for col in np.flatnonzero(signed & ~model.table.indicators)],
        empty_columns=[name(col) for col in np.flatnonzero(~model.known_cols)],
        categories=[category.name for category in layout.categories],
        contradictions=count_contradictions(model),
        unfilled_text=_text_with_gaps(model),
        col_bounds={
            str(name(col)): (_finite(pair[0]), _finite(pair[1]))
            for col, pair in enumerate(model.scale.col_bounds.T)
            if np.isfinite(pair).any()
        },
        censored=censoring_note(model),
        nondetect_hint=nondetect_hint(model),
        search=model.search,
        trust=trusted.level if trusted else None,
        verdict=trusted.verdict if trusted else None,
        recall=_finite(choices.recall) if choices else None,
        popular_recall=_finite(choices.popular_recall) if choices else None,
        lists_by=lists_by,
        pushed=pushed_labels(model) if log and (lists or log.is_audited) else [],
        time=about_time(model),
    )


def _text_with_gaps(model: ModelParts) -> list[Any]:
    frame, layout = model.table.frame, model.table.layout
    if frame is None or layout.long:
        return []
    text = [name for name, reason in layout.left_out.items() if reason.startswith(("text", "categories"))]
    return [name for name in text if frame.column(frame.positions[name]).null_count()]


def _range(low: float | None, high: float | None) -> str:
    ends = ("at least", low), ("at most", high)
    return " and ".join(f"{words} {end:g}" for words, end in ends if end is not None)


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _listed(names: list[Any]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(str, names[:_NAMES_SHOWN])) + more

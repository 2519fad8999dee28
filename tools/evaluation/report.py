"""The evaluation as one HTML page that needs no other file."""

import base64
from collections.abc import Mapping, Sequence
from importlib import resources

import jinja2

from farwatch.tools.evaluation import mistakes
from farwatch.tools.evaluation.chips import NEGATIVE, POSITIVE
from farwatch.tools.evaluation.events import SetEvents, event_table
from farwatch.tools.evaluation.plots import Panel, plot_grid
from farwatch.tools.evaluation.results import RULE_NAMES, SetResult
from farwatch.tools.evaluation.summary import clip_table, method_table


def roc_panels(result: SetResult) -> list[Panel]:
    return [Panel(result.title(rule), result.pooled(rule)) for rule in result.summaries]


def render_report(results: Sequence[SetResult], watched: Mapping[str, SetEvents], *, quick: bool) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    page = environment.from_string(
        resources.files("farwatch.tools.evaluation").joinpath("report.html").read_text("utf-8")
    )
    sections = [_section(result, watched.get(result.name)) for result in results]
    return page.render(sets=sections, quick=quick, gain=mistakes.CHANGE_GAIN)


def _section(result: SetResult, events: SetEvents | None) -> dict[str, object]:
    rule, summaries = next(iter(result.summaries.items()))
    thresholds = {method: summary.thresholds["1%"] for method, summary in summaries.items()}
    worst = {
        method: {
            heading: mistakes.worst_mistakes(result.logs, method, rule, threshold, label)
            for heading, label in (("Worst misses", POSITIVE), ("Worst false alarms", NEGATIVE))
        }
        for method, threshold in thresholds.items()
    }
    every = {mistake for kinds in worst.values() for found in kinds.values() for mistake in found}
    return {
        "name": result.name,
        "tables": [method_table(result.title(rule), by_method) for rule, by_method in result.summaries.items()],
        "clip_tables": [clip_table(result.title(rule), by_method) for rule, by_method in result.summaries.items()],
        "event_tables": [event_table(result.name, events, per_clip=each) for each in (False, True)] if events else [],
        "plot": plot_grid([roc_panels(result)]),
        "rule": RULE_NAMES[rule],
        "thresholds": thresholds,
        "worst": worst,
        "pictures": dict(mistakes.picture_mistakes(every)),
    }

"""From a folder of runs to the page, with the answer first."""

from pathlib import Path

from analysis.instructed.runs import Runs, read_runs
from analysis.report._page import Heading, Page, attempt
from analysis.report.instructed._answer import answer
from analysis.report.instructed._clauses import clause_section
from analysis.report.instructed._comparisons import comparison_section
from analysis.report.instructed._coverage import coverage_section, notes
from analysis.report.instructed._methods import methods_section
from analysis.report.instructed._performance import performance_section, zero_shot
from analysis.report.instructed._production import production_items
from analysis.report.instructed._representations import representation_section
from analysis.report.instructed._shared import in_order, recipe_order

_PRODUCTION = "Language production"
_TERMS = (
    "Zero-shot accuracy is on tasks that a network was told about, but never trained on. A "
    "hold-out group is a set of five such tasks. Strict accuracy also demands a clear response. A "
    "recipe is a way of training, and a seed is one random start. CCGP, cross-condition "
    "generalisation performance, measures how abstractly tasks are represented."
)


def instructed_page(folder: Path, seed: int, lead: str | None) -> Page:
    found = read_runs(folder)
    recipes = recipe_order(found.tables["performance"], lead)
    tables = {name: in_order(rows, recipes) for name, rows in found.tables.items()}
    runs, new_tasks = Runs(tables, found.notes), zero_shot(tables["performance"])
    production = attempt(_PRODUCTION, production_items(tables))
    sections = {
        "What is here": [*coverage_section(runs)],
        "Performance": [*performance_section(tables["performance"])],
        "Models compared": [*comparison_section(new_tasks, tables["holdout_curves"])],
        "Conditional clauses": [*clause_section(new_tasks, seed)],
        "Representations": [*representation_section(tables)],
        _PRODUCTION: [item for item in production if item != Heading(_PRODUCTION)],
        "Methods": [*methods_section(seed)],
    }
    return Page(
        "Instructed networks",
        *answer(runs, seed, lead),
        notes(runs),
        _TERMS,
        ["zero_shot"],
        sections,
    )

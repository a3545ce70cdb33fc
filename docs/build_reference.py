"""Write reference.md from the docstrings of the public names."""

import inspect
import re
import textwrap
from functools import cached_property
from itertools import groupby
from pathlib import Path

import racesim as rs

PAGE = Path(__file__).with_name("reference.md")
TOPICS = {
    "runners": "Runners",
    "parameters": "Parameters",
    "models": "Generators",
    "design": "Designs",
    "study": "Studies",
    "estimators": "Estimators",
    "inference": "Priors and samplers",
    "contracts": "Contracts, and what generators and estimators return",
    "trials": "Trials",
    "io": "Files",
    "fitting": "Real data",
    "diagnostics": "Checks of fitted races",
    "testing": "Validating",
    "planning": "Planning",
    "metrics": "Metrics",
    "report": "Reports and figures",
    "errors": "Errors",
}
WIDTH = 108
INTRODUCTION = """# Reference

Every public name, as `rs.NAME`. `build_reference.py` writes this page from the docstrings.

Times are in seconds, and shares and probabilities run from 0 to 1. Arguments after `*` are given by name.
A model's parameter is a number, `by(...)` or `fixed(...)`. These arguments mean the same everywhere:

| argument | is |
| --- | --- |
| `trials`, `data` | a DataFrame with the [trial table's columns](reading-files.md#the-trial-table) |
| `results` | a study's `Results`, or its `StudyTables` |
| `fits` | what `fit_trials` returns |
| `estimator`, `model` | in a function for a table or a figure, an estimator's name |
| `target`, `targets` | what is estimated, by name, such as `ssrt` |
| `condition` | a row of `results.conditions`, from 0 |
| `failures` | "exclude", "include" or "drop_replication", for [failed fits](metrics.md#failures) |
| `rng`, `seed` | a `numpy.random.Generator`; a whole number from 0 |
| `workers`, `progress` | the number of processes, by default one a core; whether to show a bar |
"""
# Members through which racesim's own parts work together.
INTERNAL = re.compile(
    r"in_design|has_formulas"
    r"|layout_in|observe|bind|walk|known_path|smoothing|swapped|names|races|stretches|by_state|chain_\w+"
    r"|rows_of_transitions|all_shares|Prior\.terms|as_normal|entries|values_on|only_simulates|is_scored"
    r"|all_contaminants|go_parts|declared|has_accumulators|Domain\.link|(Choice|Outliers)\.\w+"
    r"|between|bound_likelihood|burn_in|cell_factors|cells|chains_for|check_complete|columns|errors|fit_each"
    r"|laid_out|mixed_with|next_replications|posterior|quantities|response_names|routed|search|settle|rule"
    r"|free_families|is_single_process|may_have_one_response|needs_right_response|log_normaliser|targets"
    r"|\w+_truths|state_probabilities|Outliers\.replace|DEMCMC\.sample|MinReliability\.check"
    r"|(Fixed|Replay)SSD\.\w+"
)
Property = property | cached_property


def signature(name, thing):
    """Without its annotations, and with only the defaults that read well."""
    if isinstance(thing, Property) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return name
    shown, starred = [], False
    for each in inspect.signature(thing).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not starred:
            shown.append("*")
        starred |= each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = repr(each.default) if re.fullmatch(r"(?!NOTHING)[^<]{1,30}", repr(each.default)) else "..."
        if each.name != "self":
            shown.append(stars + each.name + ("" if each.default is each.empty else f"={default}"))
    return textwrap.fill(f"{name}({', '.join(shown)})", WIDTH, subsequent_indent=" " * 8)


def members(name, thing):
    """A class's documented methods and properties. Those of the runners stand once, under `Runner`."""
    if not inspect.isclass(thing) or rs.Runner in thing.__mro__[1:]:
        return
    owners = [owner for owner in thing.__mro__ if owner.__module__.startswith("racesim")]
    for key in dict.fromkeys(key for owner in owners for key in vars(owner) if not key.startswith("_")):
        member = getattr(thing, key)
        is_code = inspect.isfunction(member) or inspect.ismethod(member) or isinstance(member, Property)
        if (
            is_code
            and member.__doc__
            and not (INTERNAL.fullmatch(key) or INTERNAL.fullmatch(f"{name}.{key}"))
        ):
            yield f"{signature(f'.{key}', member)}\n{textwrap.indent(inspect.getdoc(member), '    ')}"


def entry(name, thing):
    if isinstance(thing, rs.Domain):
        return f"### {name}\n\nThe domain of a parameter that is {thing}.\n"
    if name == "Value":
        return "### Value\n\nThe type of a parameter's field: a number, `by(...)` or `fixed(...)`.\n"
    text = "\n\n".join([signature(f"rs.{name}", thing), inspect.getdoc(thing), *members(name, thing)])
    return f"### {name}\n\n```text\n{text}\n```\n"


def topic(name):
    module = "racesim.parameters" if name == "Value" else getattr(rs, name).__module__
    return list(TOPICS).index(module.replace("racesim.fitted", "racesim.fitting").split(".")[1])


def reference():
    index, sections = ["| topic | names |", "| --- | --- |"], []
    for position, group in groupby(sorted(rs.__all__, key=topic), key=topic):
        title, names = list(TOPICS.values())[position], list(group)
        index.append(f"| {title} | {', '.join(f'[{name}](#{name.lower()})' for name in names)} |")
        sections += [f"## {title}\n", *(entry(name, getattr(rs, name)) for name in names)]
    return "\n".join([INTRODUCTION, *index, "", *sections])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")

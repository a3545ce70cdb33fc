"""Write reference.md from the docstrings of the public names."""

import inspect
import re
from itertools import groupby
from pathlib import Path

import racesim as rs

PAGE = Path(__file__).with_name("reference.md")
TOPICS = {
    "runners": "Runners",
    "parameters": "Parameters",
    "generators": "Generators",
    "design": "Designs",
    "study": "Studies",
    "estimators": "Estimators",
    "inference": "Priors and samplers",
    "contracts": "What generators and estimators return",
    "data": "Files",
    "analysis": "Real data",
    "checking": "Checks of fitted races",
    "validate": "Validating",
    "planning": "Planning",
    "metrics": "Metrics",
    "report": "Reports and figures",
    "errors": "Errors",
}


def arguments(thing):
    """A signature without its annotations, and with only the defaults that read well."""
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return ""
    shown = []
    for each in inspect.signature(thing).parameters.values():
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = repr(each.default) if re.fullmatch(r"[^<]{1,30}", repr(each.default)) else "..."
        if each.name != "self":
            shown.append(
                stars
                + each.name
                + ("" if each.default is each.empty else f"={default.replace('NOTHING', '...')}")
            )
    return f"({', '.join(shown)})"


def entry(name, thing):
    if isinstance(thing, rs.Domain):
        return f"### {name}\n\nThe domain of a parameter that is {thing}.\n"
    if name == "Value":
        return "### Value\n\nThe type of a parameter's field: a number, `by(...)` or `fixed(...)`.\n"
    lines = [f"rs.{name}{arguments(thing)}", "", inspect.getdoc(thing)]
    methods = []
    for owner in getattr(thing, "__mro__", ()):
        inherited_runner = issubclass(thing, rs.Runner) and thing is not rs.Runner
        if owner.__module__.startswith("racesim") and not inherited_runner:
            methods += [method for method in vars(owner) if not method.startswith("_")]
    for method in dict.fromkeys(methods):
        member = getattr(thing, method)
        if inspect.isroutine(member) and callable(member) and member.__doc__:
            lines += [
                "",
                f".{method}{arguments(member)}",
                "    " + inspect.getdoc(member).replace("\n", "\n    "),
            ]
    text = "\n".join(line.rstrip() for line in "\n".join(lines).splitlines())
    return f"### {name}\n\n```text\n{text}\n```\n"


def topic(name):
    module = "racesim.parameters" if name == "Value" else getattr(rs, name).__module__
    return list(TOPICS).index(module.split(".")[1])


def reference():
    parts = ["# Reference\n\nEvery public name, as `rs.NAME`. `build_reference.py` writes this page.\n"]
    for position, names in groupby(sorted(rs.__all__, key=topic), key=topic):
        parts += [
            f"## {list(TOPICS.values())[position]}\n",
            *(entry(name, getattr(rs, name)) for name in names),
        ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")

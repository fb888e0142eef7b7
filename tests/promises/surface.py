"""Lists the public names, arguments and flags of the mfcd that Python imports.

With a release on the path, `python tests/promises/surface.py > tests/promises/COMMIT.json` records
what all later releases must keep.
"""

import inspect
import json
from importlib import import_module

import typer

PACKAGES = ["mfcd", "mfcd.cbed", "mfcd.cbo", "mfcd.kernels", "mfcd.report", "mfcd.simulate"]
# Classes that users are handed rather than import.
RETURNED = ["mfcd.posterior.Posterior", "mfcd.cbo.result.Result"]
OPTIONS = ["mfcd.options.FitOptions", "mfcd.options.StudyOptions"]


def find(name):
    module, _, last = name.rpartition(".")
    return getattr(import_module(module), last)


def parameters(function):
    """Each one's name, kind and default. A default that is no plain value is just noted."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in
        return []
    return [[each.name, each.kind.name, default(each.default)] for each in found]


def default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return repr(value) if isinstance(value, str | int | float | tuple | None) else "optional"


def names():
    """For each public name its parameters, or None if it cannot be called."""
    exported = [
        f"{package}.{name}" for package in PACKAGES for name in import_module(package).__all__
    ]
    found = {}
    for name in exported + RETURNED:
        thing = find(name)
        found[name] = parameters(thing) if callable(thing) and name not in RETURNED else None
        if inspect.isclass(thing) and not issubclass(thing, Exception):
            for member in {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}:
                if not member.startswith("_"):
                    method = getattr(thing, member, None)
                    found[f"{name}.{member}"] = (
                        parameters(method) if inspect.isroutine(method) else None
                    )
    return dict(sorted(found.items()))


def commands():
    """For each command, its arguments in order and its flags, each with whether it is required."""
    group = typer.main.get_command(find("mfcd.cli.app"))
    return {
        name: {
            flag: each.required
            for each in command.params
            for flag in (*each.opts, *each.secondary_opts)
        }
        for name, command in {"": group, **group.commands}.items()
    }


def surface():
    options = {name: sorted(find(name).model_fields) for name in OPTIONS}
    strategies = list(find("mfcd.design.STRATEGIES"))
    return {"names": names(), "commands": commands(), "options": options, "strategies": strategies}


if __name__ == "__main__":
    sections = []
    for title, section in surface().items():  # a line for each entry
        text = json.dumps(section)
        if isinstance(section, dict):
            lines = (f"  {json.dumps(key)}: {json.dumps(each)}" for key, each in section.items())
            text = "{\n" + ",\n".join(lines) + "\n }"
        sections.append(f" {json.dumps(title)}: {text}")
    print("{\n" + ",\n".join(sections) + "\n}")

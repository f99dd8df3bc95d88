"""The public surface as plain data. `python tests/promises/surface.py` prints it, to pin a release."""

import inspect
import json

import typer

import crownmap
from crownmap.cli.app import app


def functions():
    """For each public function, its parameters as [name, kind, default]; the default is None if it has none."""
    public = {name: getattr(crownmap, name) for name in crownmap.__all__}
    return {
        name: [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
            for p in inspect.signature(value).parameters.values()
        ]
        for name, value in public.items()
        if inspect.isfunction(value)
    }


def commands(command=None, name="crownmap"):
    """For each command, its flags and arguments as [required, repeatable, is a switch, default]."""
    command = command or typer.main.get_command(app)
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    found = {
        name: {
            f"#{arguments.index(p)}" if p in arguments else flag: [
                p.required,
                p.multiple or p.nargs < 0,
                getattr(p, "is_flag", False),
                str(p.default),
            ]
            for p in command.params
            for flag in p.opts
        }
    }
    for word, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{name} {word}")
    return found


if __name__ == "__main__":
    parts = {"names": dict.fromkeys(crownmap.__all__, True), "functions": functions(), "commands": commands()}
    lines = (
        f' "{part}": {{\n' + ",\n".join(f"  {json.dumps(key)}: {json.dumps(v)}" for key, v in own.items()) + "\n }"
        for part, own in parts.items()
    )
    print("{\n" + ",\n".join(lines) + "\n}")

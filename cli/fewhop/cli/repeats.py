"""A flag that is given twice loses neither value. By itself, Typer keeps only the last."""

from copy import copy
from typing import Any

from typer import Typer
from typer.core import TyperCommand, TyperOption

from fewhop.core.errors import FewhopError


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The values of a flag that takes `A,...` are joined, and those of any other must agree."""
        probe = copy(self)
        probe.params = [copy(param) for param in self.params]
        for param in probe.params:
            param.multiple = isinstance(param, TyperOption)
        given, extra, _ = probe.make_parser(ctx).parse_args(list(args))
        if extra and given.keys() & {"edges", "nodes"}:
            raise FewhopError(
                f"{extra[0]} follows no flag. Put a pattern such as 'parts/*.csv' in quotes, and "
                "a name that has spaces too."
            )
        joined = {}
        for param in self.params:
            single = isinstance(param, TyperOption) and not param.multiple
            if single and len(values := dict.fromkeys(given.get(param.name or "", ()))) > 1:
                if not (param.metavar or "").endswith(",..."):  # a value may be a secret
                    raise FewhopError(
                        f"{param.opts[0]} is given {len(values)} values, and takes one. Keep one."
                    )
                joined[param.name] = ",".join(values)
        rest = super().parse_args(ctx, args)
        ctx.params.update(joined)
        return rest


def keep_repeats(app: Typer) -> None:
    """For each command that `app` and its groups have."""
    for command in app.registered_commands:
        command.cls = _Command
    for group in app.registered_groups:
        assert group.typer_instance
        keep_repeats(group.typer_instance)

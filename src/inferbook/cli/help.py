"""A command's help, without the Python types that Typer would print in it."""

from typing import Any

from typer.core import TyperArgument, TyperCommand


class PlainHelp(TyperCommand):
    """Shows `--json` for `--json <bool>`, and `MODEL...` for `{MODEL...}...`. Typer has no setting for either."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the words of the usage line that follow the command's name."""
        arguments = [param for param in self.params if isinstance(param, TyperArgument)]
        return ["[OPTIONS]", *(_name(one) if one.required else f"[{_name(one)}]" for one in arguments)]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Print the help. The command ends after that, so its parameters can be changed."""
        params: list[Any] = self.get_params(ctx)
        for param in params:
            param.min = param.max = None
            if isinstance(param, TyperArgument):
                param.metavar = _name(param)
                vars(param)["display_type_rich"] = lambda ctx: None
            else:
                param.metavar = "" if param.is_flag else param.metavar or "TEXT"
        super().format_help(ctx, formatter)


def _name(argument: TyperArgument) -> str:
    return argument.metavar or str(argument.name).upper()

"""How every command shows its help and starts."""

from typing import Any

from typer.core import TyperArgument, TyperCommand

from eigenlens.cli.startup import import_sklearn_leanly


class Command(TyperCommand):
    """Help in plain sections: Rich's panels would double the time that ``--help`` takes."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        needed = [self._term(param, param.opts[-1:]) for param in self.params if param.required]
        return [*needed, "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        params: list[Any] = self.get_params(ctx)
        for param in params:
            usual = "Arguments" if isinstance(param, TyperArgument) else "Options"
            rows = sections.setdefault(getattr(param, "rich_help_panel", None) or usual, [])
            rows.append((self._term(param, sorted(param.opts, key=len)), param.help))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        formatter.write(f"\nExample:\n  {self.epilog}\n")  # unwrapped, so that it can be pasted

    def invoke(self, ctx: Any) -> Any:
        import_sklearn_leanly()
        return super().invoke(ctx)

    @staticmethod
    def _term(param: Any, names: list[str]) -> str:
        flags = "" if isinstance(param, TyperArgument) else ", ".join(names)
        return f"{flags} {param.metavar or ''}".strip()

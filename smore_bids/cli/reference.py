"""The page docs/options.md, from the real parsers: `python -m smore_bids.cli.reference > docs/options.md`."""

import argparse

from smore_bids.cli import bids_app, smore
from smore_bids.cli.common import Parser, help_text

_INTRODUCTION = """\
# Options

Made from the commands' parsers by `python -m smore_bids.cli.reference > docs/options.md`.

## Settings

`smore-bids`, `smore enhance`, `smore combine` and `smore slurm` take all of these. Each is also a key of
the `--config` file and a field of `smore_bids.Settings`, with underscores for hyphens.
"""


def _row(action: argparse.Action) -> str:
    choices = "{" + ",".join(map(str, action.choices)) + "}" if action.choices else None
    value = "" if action.nargs == 0 else action.metavar or choices or action.dest.upper()
    value = " ".join(value) if isinstance(value, tuple) else value + " ..." * (action.nargs == "+")
    return f"| `{' '.join([', '.join(action.option_strings), value]).strip()}` | {help_text(action)} |"


def _table(parser: Parser, without: set[str]) -> str:
    rows = [_row(action) for action in parser._actions if action.dest not in without]
    return "\n".join(["", "| Argument | Meaning |", "|---|---|", *rows, ""])


def page() -> str:
    settings = Parser(add_help=False)
    settings.add_settings()
    shared = {action.dest for action in settings._actions}
    commands = {"smore-bids": bids_app.build_parser()}
    for name, module in smore.COMMANDS.items():
        module.add_arguments(commands.setdefault(f"smore {name}", Parser(description=module.__doc__)))
    text = _INTRODUCTION + _table(settings, set())
    for name, parser in commands.items():
        takes_all = shared <= {action.dest for action in parser._actions}
        text += f"\n## {name}\n\n{parser.description}\n" + _table(
            parser, {"help", *(shared if takes_all else ())}
        )
    return text


if __name__ == "__main__":
    print(page(), end="")

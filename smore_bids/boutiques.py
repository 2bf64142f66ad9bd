"""The Boutiques descriptor, from the parser. To renew it: python -m smore_bids.boutiques > boutiques.json"""

import argparse
import sys
from pathlib import Path
from typing import get_args

from smore_bids import errors
from smore_bids._support.files import json_bytes
from smore_bids._support.json_value import Json
from smore_bids.cli.bids_app import LEVELS, build_parser
from smore_bids.cli.common import help_text
from smore_bids.settings import SETTINGS
from smore_bids.version import __version__

_ERRORS = {
    errors.SmoreError: "Scans failed, for an unexpected cause or for several causes",
    errors.InvalidDatasetError: "The input is not a BIDS dataset",
    errors.UnknownLevelError: "Unknown analysis level",
    errors.NothingSelectedError: "The labels and filters select no scan",
    errors.UsageError: "A flag or a setting is wrong",
    errors.BadDataError: "An input file cannot be used",
    errors.MissingInputError: "An input file is missing",
    errors.OutputError: "An output cannot be written, or is out of date or edited and was left alone",
}
_EXECUTION_SPEC_IDS = {
    "bids_dir": "InputDataset",
    "output_dir": "OutputLocation",
    "analysis_level": "AnalysisLevel",
    "participant_label": "SubjectLabel",
    "session_label": "SessionLabel",
    "help": "Help",
    "version": "ToolVersion",
}


def descriptor() -> dict[str, Json]:
    parser = build_parser()
    # Positionals first: a list of labels would swallow them.
    actions = sorted(parser._actions, key=lambda action: bool(action.option_strings))
    inputs = [entry for action in actions for entry in _inputs(action)]
    exclusive = [
        [action.dest for action in group._group_actions] for group in parser._mutually_exclusive_groups
    ]
    exclusive += [[action.dest, f"no_{action.dest}"] for action in actions if _has_negation(action)]
    return {
        "name": parser.prog,
        "description": parser.description,
        "author": "The smore-bids developers",
        "tool-version": __version__,
        "schema-version": "0.5",
        "command-line": " ".join([parser.prog, *(str(entry["value-key"]) for entry in inputs)]),
        "container-image": {
            "type": "docker",
            "image": f"smore-bids:{__version__}",
            "entrypoint": True,
            "container-opts": ["--gpus", "all"],
        },
        "custom": {"BIDSApplicationVersion": "2.0"},
        "inputs": inputs,
        "groups": [
            {
                "id": "_or_".join(members),
                "name": " or ".join(members),
                "members": members,
                "mutually-exclusive": True,
            }
            for members in exclusive
        ],
        "output-files": [
            {"id": "derivatives", "name": "derivative dataset", "path-template": "[OUTPUT_DIR]"}
        ],
        "error-codes": [{"code": kind.exit_status, "description": text} for kind, text in _ERRORS.items()],
        "tags": {"domain": ["neuroinformatics", "mri"], "application-type": "bids"},
    }


def _has_negation(action: argparse.Action) -> bool:
    return isinstance(action, argparse.BooleanOptionalAction)


def _inputs(action: argparse.Action) -> list[dict[str, Json]]:
    """No defaults are given: Boutiques would pass them as flags, which win over --config."""
    name = action.dest
    details: dict[str, Json] = {"description": help_text(action), **_type(action)}
    if flag := next((flag for flag in action.option_strings if flag.startswith("--")), None):
        details |= {"optional": True, "command-line-flag": flag}
    variants = {name: details}
    if _has_negation(action):
        negation = {"description": f"turn off {flag}", "command-line-flag": action.option_strings[-1]}
        variants[f"no_{name}"] = details | negation
    return [
        {
            "id": _EXECUTION_SPEC_IDS.get(key, key),
            "name": key.replace("_", " "),
            "value-key": f"[{key.upper()}]",
            **variant,
        }
        for key, variant in variants.items()
    ]


def _type(action: argparse.Action) -> dict[str, Json]:
    if action.nargs == 0:
        return {"type": "Flag"}
    setting = SETTINGS.get(action.dest)
    kinds = (get_args(setting.type) or [setting.type]) if setting else [action.type]
    choices = setting.metadata.get("choices") if setting else action.choices
    if choices := LEVELS if action.dest == "analysis_level" else choices:
        return {"type": "String", "value-choices": list(choices)}
    if int in kinds or float in kinds:
        return {"type": "Number", "integer": int in kinds}
    # To Boutiques a File is something to fetch, which the output folder is not.
    kind = "File" if Path in kinds and action.dest != "output_dir" else "String"
    return {"type": kind} | ({"list": True} if action.nargs in ("+", "*") else {})


if __name__ == "__main__":
    sys.stdout.buffer.write(json_bytes(descriptor()))

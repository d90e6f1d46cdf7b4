"""The flags that the race and the figures share."""

import argparse
from pathlib import Path

from bench.workloads import ROOT, SETS, WORKLOADS


def option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    return name, value


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not positive")
    return int(text)


def common_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/zoo", help="where the models are, or are made")
    parser.add_argument("--models", nargs="+", default=["zoo"], choices=[*SETS, *WORKLOADS], help="sets or models")
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2], metavar="N")
    parser.add_argument("--turns", type=positive, default=5, metavar="N", help="how often each rival is timed")
    parser.add_argument(
        "--option", type=option, action="append", default=[], metavar="NAME=VALUE", help="for pliant.compile"
    )
    return parser


def model_names(chosen: list[str]) -> list[str]:
    """Replaces each set by its members."""
    return list(dict.fromkeys(name for choice in chosen for name in SETS.get(choice, [choice])))

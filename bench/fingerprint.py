"""Digests of what a compiler generates for a model: machine code, packed weights, launch sizes and signatures.

They are taken from an export, whose kernels are not linked yet, so that no kernel's digest depends on where another
lies.
"""

import hashlib
import json
import re
import subprocess
from bisect import bisect_right
from collections import defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

Digests = dict[str, str]
"""By the name of a kernel or variant."""
Fingerprint = dict[str, Digests]
"""By what they are digests of."""


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def code_of(path: Path, prefix: str) -> Digests:
    """A reference to a function or a constant counts as what it refers to, whatever the name or the address."""
    command = ["llvm-readobj-22", "--elf-output-style=JSON", "--file-header", "--sections", "--symbols", "--relocs"]
    [elf] = json.loads(subprocess.run([*command, str(path)], stdout=subprocess.PIPE, check=True).stdout)
    file = path.read_bytes()
    sections = [file[each["Section"]["Offset"] :][: each["Section"]["Size"]] for each in elf["Sections"]]
    symbols = [each["Symbol"] for each in elf["Symbols"]]
    # On x86 an address counts from the end of its four bytes.
    bias = 4 if elf["FileSummary"]["Arch"] == "x86_64" else 0

    references = defaultdict(list)
    starts = defaultdict(set)
    for table in elf["Relocations"]:
        for each in (entry["Relocation"] for entry in table["Relocs"]):
            number = each["Symbol"]["Value"]
            symbol, addend = symbols[number], (each["Addend"] + 2**63) % 2**64 - 2**63
            start = max(symbol["Value"] + (addend + bias if symbol["Type"]["Name"] == "Section" else 0), 0)
            starts[symbol["Section"]["Value"]].add(start)
            section = elf["Sections"][table["SectionIndex"]]["Section"]["Info"]
            references[section].append((each["Offset"], each["Type"]["Name"], number, start))
    ends = {section: [*sorted(places), len(sections[section])] for section, places in starts.items()}

    @cache
    def contents(number: int, start: int) -> str:
        symbol = symbols[number]
        section = symbol["Section"]["Value"]
        if symbol["Type"]["Name"] != "Function":
            # A constant has no size, so it reaches to the next one, less the padding.
            end = ends[section][bisect_right(ends[section][:-1], start)]
            return digest(sections[section][start:end].rstrip(b"\0"))
        end = start + symbol["Size"]
        inside = [(at - start, kind, contents(*to)) for at, kind, *to in references[section] if start <= at < end]
        return digest(sections[section][start:end], inside)

    # A function that kernels call is part of each of them.
    called = {number for each in references.values() for _, _, number, _ in each}
    return {
        symbol["Name"]["Name"].removeprefix(prefix): contents(number, symbol["Value"])
        for number, symbol in enumerate(symbols)
        if symbol["Type"]["Name"] == "Function" and number not in called
    }


def weights_of(path: Path, tables: str, program: str) -> Digests:
    """Under the kernels that take them. A weight that the program passes in another way goes by its number."""
    offsets = map(int, re.findall(r"\d+", tables.partition(".weight_offsets")[2].partition("{")[2].partition("}")[0]))
    with path.open("rb") as file:
        sizes = (end - start for start, end in pairwise([*offsets, path.stat().st_size]))
        weights = [hashlib.sha256(file.read(size)).hexdigest() for size in sizes]
    taken: dict[str, list[int]] = defaultdict(list)
    for kernel, arguments in re.findall(r"^ +launch\d+_(\w+)\((.*)", program, re.MULTILINE):
        taken[kernel] += map(int, re.findall(r"weights\[(\d+)\]", arguments))
    others = set(range(len(weights))).difference(*taken.values())
    taken |= {f"weight {number}": [number] for number in sorted(others)}
    return {name: digest([weights[number] for number in numbers]) for name, numbers in taken.items() if numbers}


def launches_of(program: str) -> Digests:
    """Each kernel has a function that picks a variant and works out its tasks, cycles and scratch."""
    functions = re.findall(r"^static void launch\d+_(\w+)(\(.*?^})", program, re.MULTILINE | re.DOTALL)
    digests = {"the host program": digest(program.rpartition("pliant_host_program")[2])}
    for kernel, text in functions:
        digests[kernel] = digest(digests.get(kernel), text)
    return digests


def fingerprint(compiler: Path, model: Path, target: str, precision: str) -> Fingerprint:
    """Raises a CalledProcessError if the model does not compile."""
    with TemporaryDirectory() as name:
        folder, prefix = Path(name), "m_pliant_" + re.sub(r"\W", "_", target)
        command = [str(compiler), "compile", str(model), f"--target={target}", f"--precision={precision}"]
        for outputs in (
            [f"--export={folder}", "--export-name=m"],
            ["--stop-after=configure", f"--output={folder / 'configured.mlir'}"],
        ):
            subprocess.run([*command, *outputs], capture_output=True, text=True, check=True)
        program, ir = (folder / f"{prefix}_host.c").read_text(), (folder / "configured.mlir").read_text()
        return {
            "code": code_of(folder / f"{prefix}_kernels.o", f"{prefix}_"),
            "weights": weights_of(folder / "m_pliant.weights", (folder / "m_pliant_tables.c").read_text(), program),
            "launches": launches_of(program),
            "signatures": dict(re.findall(r'func\.func [^@\n]*@(\w+)\(.*signature = "([^"]*)"', ir)),
        }

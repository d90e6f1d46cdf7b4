"""Tuning files written by hand, and what an artifact makes of them."""

import json

import pliant


def changed(info, **fields):
    return pliant.CompilationInfo(info.lowering_config.replace(**fields), info.translation_info)


def default_of(kernel):
    return pliant.CompilationInfo.parse(kernel["compilation_info"])


def entry(kernel, *variants):
    """Each variant is a CompilationInfo, or a pair of a `when` and one."""
    pairs = [variant if isinstance(variant, tuple) else ({}, variant) for variant in variants]
    return {
        "signature": kernel["signature"],
        "target": kernel["variants"][0]["target"],
        "variants": [{"when": when, "compilation_info": str(info)} for when, info in pairs],
    }


def write_tuning(path, *entries):
    path.write_text(json.dumps({"format": "pliant-tuning", "version": 1, "kernels": entries}, indent=2))
    return path


def read_variants(path):
    """By signature."""
    return {each["signature"]: each["variants"] for each in json.loads(path.read_text())["kernels"]}


def infos_of(kernel):
    return [pliant.CompilationInfo.parse(variant["compilation_info"]) for variant in kernel["variants"]]

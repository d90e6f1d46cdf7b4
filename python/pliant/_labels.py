"""Gives a classifier's outputs as ONNX Runtime does: its labels as text, and a ZipMap's scores as dictionaries.

The compiled model computes only numbers. Its description says what they stand for.
"""

import json
from typing import Any

import numpy as np

from pliant import _native


class Labels:
    def __init__(self, artifact: _native.Artifact) -> None:
        text = artifact.description()
        # Parsing a large model's description would slow its start, and most models have neither field.
        ports = json.loads(text)["outputs"] if '"labels":' in text or '"keys":' in text else []
        self._texts = {port["name"]: np.array(port["labels"], object) for port in ports if "labels" in port}
        # Each key with its column, in the order of the keys. Of equal keys, the last counts.
        self._columns = {
            port["name"]: sorted((key, column) for column, key in enumerate(port["keys"]))
            for port in ports
            if "keys" in port
        }

    def decode(self, outputs: dict[str, Any], dictionaries: bool = True) -> dict[str, Any]:
        """Changes `outputs`, which may be only some of the model's. Without `dictionaries`, all stay arrays."""
        for name, texts in self._texts.items():
            if name in outputs:
                outputs[name] = texts[outputs[name], ...]
        for name, columns in self._columns.items():
            if dictionaries and name in outputs:
                outputs[name] = _native.dictionaries(outputs[name], columns)
        return outputs

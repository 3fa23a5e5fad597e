"""Finished fits on disk, so that an interrupted run resumes. Each is one file of plain arrays, named by its key."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from evenhand.core.files import write_errors
from evenhand.learn.fit import Fitted
from evenhand.learn.predictors import Predictor


@dataclass(frozen=True)
class FitFolder:
    path: Path

    def read(self, key: str) -> Fitted | None:
        """A file that is absent or damaged is a fit still to do."""
        try:
            arrays = load((self.path / f"{key}.fit").read_bytes())
            rows, scores = arrays.pop("rows"), arrays.pop("scores")
            files = {name: content.tobytes() for name, content in arrays.items()}
            return Fitted(rows, scores, Predictor.from_files(files) if files else None)
        except (OSError, SafetensorError, KeyError, TypeError, ValueError):
            return None

    def write(self, key: str, fitted: Fitted) -> None:
        """The file appears whole or not at all, and only its owner can read it: it holds people's scores."""
        files = fitted.predictor.to_files() if fitted.predictor else {}
        arrays = {name: np.frombuffer(content, dtype=np.uint8) for name, content in files.items()}
        with write_errors(self.path):
            with NamedTemporaryFile(dir=self.path, prefix=key, suffix=".part", delete=False) as part:
                part.write(save({"rows": fitted.rows, "scores": fitted.scores, **arrays}))
            Path(part.name).replace(self.path / f"{key}.fit")

"""`evenhand.load` and `evenhand.predict`."""

import io
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.api.keywords import Plan, parse_options, takes
from evenhand.core.errors import EvenhandError
from evenhand.core.files import write_files
from evenhand.core.options.predict import PredictOptions
from evenhand.jobs.predict import Account, predict_batches
from evenhand.report.blocks import Block
from evenhand.report.predict import csv_bytes, predict_record, predict_screen
from evenhand.report.records import Record
from evenhand.store.folder import load_model, model_folder
from evenhand.store.model import About, Model


class Prediction:
    """`table` has one row for each input row, in order, with `score` and `decision`."""

    def __init__(
        self, table: pl.DataFrame, about: About, account: Account, options: PredictOptions, inputs: Sequence[Path]
    ) -> None:
        self.table = table
        self._summary, self._inputs = (about, account, options.capacity), inputs

    def __getitem__(self, column: str) -> pl.Series:
        return self.table[column]

    def __len__(self) -> int:
        return len(self.table)

    def to_dict(self) -> Record:
        """How many rows were selected, and what was odd about them."""
        return predict_record(*self._summary)

    def screen(self) -> list[Block]:
        return predict_screen(*self._summary)

    def save(self, file: str | PathLike[str]) -> Path:
        """Writes Parquet if the name ends in .parquet, and otherwise CSV."""
        file = Path(file).expanduser()
        if file.suffix.casefold() in (".xlsx", ".xls", ".gz"):
            raise EvenhandError(f"Decisions are written as CSV or Parquet. Give a name such as {file.stem}.csv")
        if is_parquet := file.suffix.casefold() in (".parquet", ".pq"):
            self.table.write_parquet(stream := io.BytesIO())
        write_files(file.parent, {file.name: stream.getvalue() if is_parquet else csv_bytes(self.table)}, self._inputs)
        return file

    def __repr__(self) -> str:
        from evenhand.report.terminal import plain_text

        return f"{plain_text(self.screen())}\n{self.table}"


class SavedModel:
    """A model that goes from raw columns to decisions. Printing it shows its rule."""

    def __init__(self, model: Model, folder: Path | None = None) -> None:
        self._model, self._folder = model, folder

    @property
    def about(self) -> About:
        """Its id, remedy, learner, use of the protected columns, goals and status."""
        return self._model.about

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that a table must hold."""
        return self._model.columns()

    def predict(self, data: Any, *, events: Any = None, **options: Any) -> Prediction:
        """Takes the options of `evenhand.predict`."""
        return self._predict(data, events, PredictOptions.parsed(options))

    def _predict(self, data: Any, events: Any, options: PredictOptions) -> Prediction:
        if options.candidate not in (None, self.about.id):
            if self._folder is None:
                raise EvenhandError("To use another candidate, take it from the result: result.choose(id).model")
            return load(self._folder, options.candidate)._predict(data, events, options)
        frames, accounts = zip(*predict_batches(self._model, data, options, events), strict=True)
        inputs = [Path(each).expanduser() for each in (data, events) if isinstance(each, str | PathLike)]
        inputs += self._folder.rglob("*.*") if self._folder else []
        return Prediction(pl.concat(frames), self.about, sum(accounts, Account()), options, inputs)

    def __repr__(self) -> str:
        return self._model.text()


def load(model: str | PathLike[str], candidate: str | None = None) -> SavedModel:
    """Opens a model that `mitigate` saved. No code in its folder is run.

    candidate: Another point of the front, in place of the chosen one.
    """
    if not isinstance(model, str | PathLike):
        raise EvenhandError(f"A model is the folder that mitigate saved, not a {type(model).__name__}.")
    folder = model_folder(Path(model).expanduser())
    return SavedModel(load_model(folder, candidate), folder.absolute())


@takes(PredictOptions)
def predict(
    model: SavedModel | str | PathLike[str], data: Any, *, events: Any = None, plan: Plan = None, **options: Any
) -> Prediction:
    """Applies a saved model to a table.

    model: The folder that `mitigate` saved, or what `load` returned.
    data: A path; a pandas, polars or Arrow frame; or a dict of arrays.
    events: For a model that reads events, the rows' measurements, in any of those forms.
    """
    parsed = parse_options(PredictOptions, options, plan)
    return (model if isinstance(model, SavedModel) else load(model, parsed.candidate))._predict(data, events, parsed)

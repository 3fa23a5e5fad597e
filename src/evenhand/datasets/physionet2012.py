"""The PhysioNet/CinC Challenge 2012: the first 48 hours of 12,000 stays in intensive care (Silva et al.)."""

import tarfile
from pathlib import Path

import polars as pl

from evenhand.core.errors import EvenhandError
from evenhand.data.sequences import EventLayout, Variable
from evenhand.datasets.sources import Folder, RemoteFile, TimedData, locate, read_published, reading

CHECKSUMS = {
    "set-a.tar.gz": "8cb250f179cd0952b4b9ebcf8954b63d70383131670fac1cfee13deaa13ca920",
    "set-b.tar.gz": "b1637a2a423a8e76f8f087896cfc5fdf28f88519e1f4e874fbda69b2a64dac30",
    "set-c.tar.gz": "a4a56b95bcee4d50a3874fe298bf2998f2ed0dd98a676579573dc10419329ee1",
    "Outcomes-a.txt": "2613ea60ccda29f87571a7d6b09ad130858a8ccd66325bd073365925026883c2",
    "Outcomes-b.txt": "1305f29734da374a809483229a99f33a9230aa8d4fa74b1a2d6ad788136423d5",
    "Outcomes-c.txt": "0b32dcb7753c0f18f2f5fde498a28618b8879c5e527ce0dae8ad120dd7e205c9",
}
SOURCES = {
    name: RemoteFile(f"physionet2012/{name}", f"https://physionet.org/files/challenge-2012/1.0.0/{name}", checksum)
    for name, checksum in CHECKSUMS.items()
}
STAYS_PER_SET = 4_000
LAYOUT = EventLayout(id="record_id", steps=48, step_hours=1)
VARIABLES = (Variable("ICUType", levels=("1", "2", "3", "4")),)
# Beyond these a value is a slip of the keyboard or a loose sensor. Elsewhere only -1, "unknown", is dropped.
POSSIBLE = {
    "pH": (6.3, 8.4),
    "Temp": (14.2, 47),
    "Height": (100, 275),
    "Weight": (20, 500),
    "WBC": (0, 1_000),
    **dict.fromkeys(("SysABP", "DiasABP", "MAP", "NISysABP", "NIDiasABP", "NIMAP"), (1, 375)),
}


def load_physionet(data_dir: Folder = None, *, download: bool = False, sets: str = "abc") -> TimedData:
    """Stays (`record_id`, `set`, `age`, `gender` and the outcome `died`), and their events in 39 variables."""
    if not sets or set(sets) - set("abc"):
        raise EvenhandError("The sets of PhysioNet 2012 are a, b and c. Name some of them, as in sets='ab'.")
    stays, events = zip(*(_load_set(name, data_dir, download) for name in sorted(set(sets))), strict=True)
    return TimedData(pl.concat(stays), pl.concat(events), LAYOUT, VARIABLES)


def _load_set(name: str, data_dir: Folder, download: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    archive, outcomes = locate([SOURCES[f"set-{name}.tar.gz"], SOURCES[f"Outcomes-{name}.txt"]], data_dir, download)
    events = _read_events(archive)
    people = events.group_by("record_id").agg(
        age=pl.col("value").filter(variable="Age").first().cast(pl.Int64),
        gender=pl.col("value").filter(variable="Gender").first().replace_strict({0: "Female", 1: "Male"}, default=None),
    )
    stays = (
        read_published(outcomes, STAYS_PER_SET, columns=["RecordID", "In-hospital_death"])
        .select(record_id="RecordID", set=pl.lit(name), died="In-hospital_death")
        .join(people, on="record_id", maintain_order="left")
    )
    if stays.height != STAYS_PER_SET:
        raise EvenhandError(f"{archive} holds {stays.height:,} of set {name}'s {STAYS_PER_SET:,} stays. Replace it.")
    return stays, events.filter(~pl.col("variable").is_in(["RecordID", "Age", "Gender"]))


def _read_events(archive: Path) -> pl.DataFrame:
    """Reads the 4,000 small files as one: each begins with its own RecordID."""
    variable, value = pl.col("variable"), pl.col("value")
    impossible = [(variable == name) & ~value.is_between(*limits) for name, limits in POSSIBLE.items()]
    with reading(archive), tarfile.open(archive) as packed:
        files = (packed.extractfile(member) for member in packed if member.name.endswith(".txt"))
        text = b"".join(file.read().partition(b"\n")[2] for file in files if file)
        schema = {"time": pl.String, "variable": pl.String, "value": pl.Float64}
        return (
            pl.read_csv(text, has_header=False, schema=schema)
            .select(
                pl.when(variable == "RecordID").then(value).forward_fill().cast(pl.Int64).alias("record_id"), *schema
            )
            .filter(variable.is_not_null(), value >= 0, ~pl.any_horizontal(impossible))
        )

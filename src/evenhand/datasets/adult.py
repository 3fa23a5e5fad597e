"""Adult: incomes from the 1994 US census (Becker and Kohavi, UCI Machine Learning Repository)."""

import polars as pl

from evenhand.datasets.sources import UCI, Folder, RemoteFile, locate, read_published, reading

SOURCES = (
    RemoteFile(
        "adult/adult.data",
        f"{UCI}/adult/adult.data",
        "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    ),
    RemoteFile(
        "adult/adult.test",
        f"{UCI}/adult/adult.test",
        "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
    ),
)
ROWS = (32_561, 16_281)
COLUMNS = (
    "age", "workclass", "fnlwgt", "education", "education_num", "marital_status", "occupation", "relationship",
    "race", "sex", "capital_gain", "capital_loss", "hours_per_week", "native_country", "income",
)  # fmt: skip
NUMBERS = ("age", "fnlwgt", "education_num", "capital_gain", "capital_loss", "hours_per_week")


def load_adult(data_dir: Folder = None, *, download: bool = False) -> pl.DataFrame:
    """The 45,222 complete rows of both files. The outcome is `income`: '>50K' or '<=50K'."""
    parts = []
    for path, rows in zip(locate(SOURCES, data_dir, download), ROWS, strict=True):
        text = read_published(
            path, rows, has_header=False, schema=dict.fromkeys(COLUMNS, pl.String), comment_prefix="|"
        )
        with reading(path):
            parts.append(text.select(pl.all().str.strip_chars(" .")).cast(dict.fromkeys(NUMBERS, pl.Int64)))
    return pl.concat(parts).filter(pl.all_horizontal(pl.col(pl.String) != "?"))

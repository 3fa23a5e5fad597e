"""LifeSnaps: months of Fitbit data and mood from 71 people (Yfantidou et al., Scientific Data 9:663; CC BY 4.0)."""

import polars as pl

from evenhand.data.sequences import DailyLayout
from evenhand.datasets.sources import Folder, RemoteFile, TimedData, locate, read_published

ARCHIVE = "https://zenodo.org/records/7229547/files/rais_anonymized.zip"
SOURCES = (
    RemoteFile(
        "lifesnaps/daily_fitbit_sema_df_unprocessed.csv",
        ARCHIVE,
        "82c84ee495be4b0ff636a8a44271ffb124e2358d9dd52012b529b897f3d54963",
        zipped=True,
    ),
    RemoteFile(
        "lifesnaps/personality.csv",
        ARCHIVE,
        "598471ebc4aeceaf1b0522a1e516b6df08683db042994b2f62a8374ecb4ab2b8",
        zipped=True,
    ),
)
# The two ends of happiness and of calmness would be happy, sad, relaxed and tense, but sad is ticked on 5% of days.
MOODS = {"happy": "HAPPY", "relaxed": "RESTED/RELAXED", "tense": "TENSE/ANXIOUS", "tired": "TIRED"}
TRAITS = ("extraversion", "agreeableness", "conscientiousness", "stability", "intellect")
SENSORS = (
    "nightly_temperature", "nremhr", "rmssd", "spo2", "full_sleep_breathing_rate", "stress_score",
    "sleep_points_percentage", "exertion_points_percentage", "responsiveness_points_percentage",
    "daily_temperature_variation", "calories", "filteredDemographicVO2Max", "distance", "bpm",
    "lightly_active_minutes", "moderately_active_minutes", "very_active_minutes", "sedentary_minutes", "scl_avg",
    "resting_hr", "sleep_duration", "minutesToFallAsleep", "minutesAsleep", "minutesAwake", "minutesAfterWakeup",
    "sleep_efficiency", "sleep_deep_ratio", "sleep_wake_ratio", "sleep_light_ratio", "sleep_rem_ratio", "steps",
    "minutes_in_default_zone_1", "minutes_below_default_zone_1", "minutes_in_default_zone_2",
    "minutes_in_default_zone_3",
)  # fmt: skip
LAYOUT = DailyLayout(id="id", day="date", variables=SENSORS, steps=7)


def load_lifesnaps(data_dir: Folder = None, *, download: bool = False) -> TimedData:
    """The 2,290 days with moods (0 or 1), gender, age band and personality; and the sensors of all 7,410 days."""
    daily, personality = locate(SOURCES, data_dir, download)
    days = read_published(daily, 7_410, infer_schema_length=None, try_parse_dates=True).sort("id", "date")
    traits = read_published(personality, 50).select(
        pl.col("user_id").alias("id"),
        *(pl.col(f"ipip_{trait}_category").str.to_lowercase().alias(trait) for trait in TRAITS),
    )
    rows = (
        days.select(
            "id",
            "date",
            *(pl.col(published).cast(pl.Int64).alias(mood) for mood, published in MOODS.items()),
            # Some of a person's days leave these blank.
            gender=pl.col("gender").drop_nulls().first().over("id").str.to_titlecase(),
            age=pl.col("age").drop_nulls().first().over("id"),
        )
        .drop_nulls(list(MOODS))
        .join(traits, on="id", how="left", maintain_order="left")
    )
    return TimedData(rows, days.select("id", "date", pl.col(SENSORS).cast(pl.Float64)), LAYOUT)

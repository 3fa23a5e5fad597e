"""What is measured: the 17 variables of Harutyunyan et al. (Scientific Data 6:96, 2019), and common blood tests."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Measure:
    """A variable and its item ids. A number beyond `limits` is dropped; others are clipped to `valid`."""

    name: str
    items: tuple[int, ...]
    normal: float | str | None = None
    valid: tuple[float, float] = (0, inf)
    limits: tuple[float, float] = (0, inf)
    levels: tuple[str, ...] = ()


# Names and levels keep the benchmark's order and spelling, so that the 76 columns line up with published models.
# Its items for glucose and pH in urine and other fluids (50831, 51094, 51478, 51491) are left out: they are not blood.
# fmt: off
BENCHMARK = (
    Measure("Capillary refill rate", (115, 3348, 8377), "0.0", levels=("0.0", "1.0")),
    Measure(
        "Diastolic blood pressure",
        (8368, 8440, 8441, 8502, 8503, 8504, 8506, 8507, 8555, 220051, 220180, 224643, 225310),
        59, (0, 375), (0, 375),
    ),
    Measure("Fraction inspired oxygen", (189, 727, 3420, 3422, 223835), 0.21, (0.21, 1), (0.2, 1.1)),
    Measure(
        "Glascow coma scale eye opening", (184, 220739), "4 Spontaneously",
        levels=(
            "To Pain", "3 To speech", "1 No Response", "4 Spontaneously", "None", "To Speech", "Spontaneously",
            "2 To pain",
        ),
    ),
    Measure(
        "Glascow coma scale motor response", (454, 223901), "6 Obeys Commands",
        levels=(
            "1 No Response", "3 Abnorm flexion", "Abnormal extension", "No response", "4 Flex-withdraws",
            "Localizes Pain", "Flex-withdraws", "Obeys Commands", "Abnormal Flexion", "6 Obeys Commands",
            "5 Localizes Pain", "2 Abnorm extensn",
        ),
    ),
    Measure(
        "Glascow coma scale total", (198,), "15",
        levels=("11", "10", "13", "12", "15", "14", "3", "5", "4", "7", "6", "9", "8"),
    ),
    Measure(
        "Glascow coma scale verbal response", (723, 223900), "5 Oriented",
        levels=(
            "1 No Response", "No Response", "Confused", "Inappropriate Words", "Oriented", "No Response-ETT",
            "5 Oriented", "Incomprehensible sounds", "1.0 ET/Trach", "4 Confused", "2 Incomp sounds",
            "3 Inapprop words",
        ),
    ),
    Measure("Glucose", (807, 811, 1529, 3745, 220621, 225664, 226537, 50809, 50931), 128, (33, 2000), (0, 2200)),
    Measure("Heart Rate", (211, 220045), 86, (0, 350), (0, 390)),
    Measure("Height", (1394, 226707, 226730), 170, (0, 240), (0, 275)),
    Measure(
        "Mean blood pressure",
        (52, 224, 456, 3312, 3314, 3316, 3320, 3322, 6702, 220052, 220181, 224322, 225312),
        77, (14, 330), (0, 375),
    ),
    Measure("Oxygen saturation", (646, 834, 8498, 220227, 220277, 50817), 98, (0, 100), (0, 150)),
    Measure("Respiratory rate", (614, 615, 618, 651, 3603, 220210, 224422, 224689, 224690), 19, (0, 300), (0, 330)),
    Measure(
        "Systolic blood pressure",
        (51, 442, 455, 3313, 3315, 3317, 3321, 3323, 6701, 220050, 220179, 224167, 225309, 227243),
        118, (0, 375), (0, 375),
    ),
    Measure("Temperature", (676, 677, 678, 679, 3654, 3655, 223761, 223762), 36.6, (26, 45), (14.2, 47)),
    Measure("Weight", (763, 3580, 3581, 3582, 3693, 224639, 226512, 226531), 81, (0, 250), (0, 250)),
    Measure("pH", (780, 860, 1126, 1673, 3839, 4202, 4753, 220274, 223830, 50820), 7.4, (6.3, 8.4), (6.3, 10)),
)
# fmt: on
BLOOD_TESTS = (
    Measure("Albumin", (50862,)),
    Measure("Anion gap", (50868,)),
    Measure("Bicarbonate", (50882,)),
    Measure("Bilirubin", (50885,)),
    Measure("Creatinine", (50912,)),
    Measure("Haemoglobin", (51222,)),
    Measure("INR", (51237,)),
    Measure("Lactate", (50813,)),
    Measure("Platelets", (51265,)),
    Measure("Potassium", (50971,)),
    Measure("Sodium", (50983,)),
    Measure("Urea nitrogen", (51006,)),
    Measure("White cells", (51301,)),
)

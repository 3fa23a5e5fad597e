"""Which columns hold ids, people's names or free text, by their names and their cells."""

import re
from collections.abc import Sequence
from enum import IntEnum

ID_NAME = re.compile(r"(^|[\s_.-])(id|mrn|nbr|key)$|(?-i:[a-z]I[dD])$", re.IGNORECASE)
FEWEST_ROWS_TO_SEE_AN_ID = 50
FEWEST_PEOPLE = 20  # With fewer values, a column such as "subject" or "member_no" holds kinds of people.
_WORDS_OF_A_NOTE, _LETTERS_OF_A_NOTE = 5, 40


class Identifier(IntEnum):
    """What a column's name says that it holds. The earlier kinds are the surer signs of whom a row is about."""

    PATIENT_ID = 0
    PERSON_ID = 1
    ROLE_ID = 2  # Beside a patient's id, a user or an employee is one of the staff.
    BARE_ID = 3
    FULL_NAME = 4
    BARE_NAME = 5
    SURNAME = 6
    GIVEN_NAME = 7

    @property
    def is_name(self) -> bool:
        return self >= Identifier.FULL_NAME

    @property
    def fewest_values(self) -> int:
        return 2 if self is Identifier.PATIENT_ID else FEWEST_PEOPLE


_PATIENT = "patient|pat|subject|participant"
_PERSON = f"{_PATIENT}|person|member|applicant|student|beneficiary|enrollee|respondent|borrower|defendant"
_ROLE = "client|customer|user|employee"
_SHORT = "pt|subj|bene|mbr|cust|individual|candidate"  # Alone these mean other things, such as prothrombin time.
_BEFORE = "(unique|anon|anonymous|anonymi[sz]ed|pseudo|hashed|masked|deid|master|enterprise|study|source|src)?"
_ID = "(unique|study|durable)?(id|identifier|uid|uuid|guid|key|sk|hash|nbr|no|nr|num|number)"
_AFTER = "(hash|hashed|anon|deid|masked)?"
_RECORD = "mrn|empi|mpi|ssn|medicalrecord(?=n)|nhs(?=n|id)|chi(?=n)|socialsecurity(?=n)"
_WHOSE = f"({_PERSON}|{_ROLE}|{_SHORT})s?"
# Each is matched against the whole name, in lower case and without its separators.
_SPELLINGS = {
    Identifier.PATIENT_ID: f"{_BEFORE}(({_PATIENT}|pt|subj)id|({_WHOSE})?({_RECORD})({_ID})?|usubjid){_AFTER}",
    Identifier.PERSON_ID: f"{_BEFORE}(({_PERSON})({_ID})?|({_SHORT}){_ID}|id({_PERSON})){_AFTER}",
    Identifier.ROLE_ID: f"{_BEFORE}({_ROLE})({_ID})?{_AFTER}|pid",
    Identifier.BARE_ID: "id",
    Identifier.FULL_NAME: f"{_WHOSE}(full)?name|(full|legal)name|nameof{_WHOSE}",
    Identifier.BARE_NAME: "names?",
    Identifier.SURNAME: f"({_WHOSE})?((sur|last|family|maiden|l)name|namelast)",
    Identifier.GIVEN_NAME: f"({_WHOSE})?((first|given|fore|middle|f)names?|namefirst)",
}


def identifier(name: str) -> Identifier | None:
    """The kind of person's id or name that a column of this name would hold, if any."""
    squeezed = re.sub(r"[ _.'-]", "", name.casefold().replace("#", "no"))
    return next((kind for kind, spelling in _SPELLINGS.items() if re.fullmatch(spelling, squeezed)), None)


def identifies_people(name: str, distinct: int) -> bool:
    """Whether a column of this name, with this many distinct values, holds people's ids or names."""
    return (kind := identifier(name)) is not None and distinct >= kind.fewest_values


def holds_names(name: str, distinct: int) -> bool:
    """Whether it surely holds people's names. A column that is just called "name" may be of hospitals."""
    kind = identifier(name)
    return kind is not None and kind.is_name and kind is not Identifier.BARE_NAME and distinct >= kind.fewest_values


def are_notes(texts: Sequence[str]) -> bool:
    """Whether most of these cells read like free text."""
    return 2 * sum(len(t.split()) >= _WORDS_OF_A_NOTE or len(t) >= _LETTERS_OF_A_NOTE for t in texts) > len(texts)

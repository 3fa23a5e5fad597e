"""How a column of ids is known: by its name, and by how many values it has."""

import re

ID_NAME = re.compile(r"(^|[\s_.-])(id|mrn|nbr|key)$|(?-i:[a-z]I[dD])$", re.IGNORECASE)
PERSON_NAME = re.compile(
    r"(patient|pat|subject|person|member|participant|client|customer|user|applicant|employee|student)"
    r"[\s_.-]?(id|nbr|no|num|number|key)?|mrn",
    re.IGNORECASE,
)
FEWEST_ROWS_TO_SEE_AN_ID = 50
FEWEST_PEOPLE = 20  # A column of such a name with fewer values holds kinds of people, not ids.

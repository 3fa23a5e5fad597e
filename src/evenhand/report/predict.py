"""What `predict` says of its rows."""

from evenhand.core.errors import in_words, quoted
from evenhand.jobs.predict import Account
from evenhand.report import cells
from evenhand.report.blocks import Block, Paragraph
from evenhand.report.left_out import some_of
from evenhand.report.records import RESULT_FORMAT, Record, plain
from evenhand.store.model import About


def predict_screen(about: About, account: Account, capacity: float | None) -> list[Block]:
    decided = account.rows - account.undecided
    share = cells.percent_text(account.selected / decided if decided else None)
    unseen = [f"{quoted(name)} ({count:,})" for name, count in account.unseen.items()]
    lines = [
        f"Selected {account.selected:,} of {cells.plural(decided, 'row')} ({share}) with {about.id}, which selected "
        f"{cells.percent_text(about.selected)} when it was fitted.",
        f"{cells.plural(account.undecided, 'row')} had no score, and so no decision." if account.undecided else "",
        f"Rows with a level or blank that training rarely or never saw: {some_of(unseen)}." if unseen else "",
        f"These rows were cut afresh at {100 * capacity:g}%. The model's status is that of its saved rule."
        if capacity
        else "",
    ]
    return [*(Paragraph(text, "warning") for text in _warnings(about, account)), *(Paragraph(t) for t in lines if t)]


def predict_record(about: About, account: Account, capacity: float | None) -> Record:
    decided = account.rows - account.undecided
    return {
        "format": RESULT_FORMAT,
        "command": "predict",
        "candidate": about.id,
        "status": about.status,
        "rows": {"read": account.rows, "used": decided},
        "selected": account.selected,
        "share_selected": account.selected / decided if decided else None,
        "capacity": capacity,
        "unseen_levels": plain(account.unseen),
        "warnings": _warnings(about, account),
    }


def _warnings(about: About, account: Account) -> list[str]:
    warnings = []
    if about.status == "not_met" or not about.meets_goals:
        warnings.append(f"This model does not meet its goal, {in_words(about.goals)}.")
    if account.excluded:
        warnings.append(
            f"The model was not fitted on rows like {account.excluded:,} of these, which --exclude left out by "
            f"{in_words(map(quoted, about.exclude))}. They got a decision all the same."
        )
    if account.unmeasured:
        warnings.append(
            f"The window of {cells.plural(account.unmeasured, 'row')} holds no measurement, so the score rests on "
            "normal values. Check their ids and times."
        )
    return warnings

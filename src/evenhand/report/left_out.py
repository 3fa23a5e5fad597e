"""What every report says of the rows and groups that are not in its figures."""

from evenhand.core.errors import in_words
from evenhand.data.rows import LeftOut, Rows
from evenhand.inference.results import Evaluation, Omissions
from evenhand.report import cells
from evenhand.report.blocks import Block, Item, TableBlock

MOST_NAMED = 8


def some_of(phrases: list[str], most: int = MOST_NAMED) -> str:
    return in_words(phrases if len(phrases) <= most else [*phrases[:most], f"{len(phrases) - most:,} more"])


def left_out_items(rows: Rows) -> list[Item]:
    return [
        Item(_by_group(each), lead=f"{cells.plural(each.n, 'row')} left out: {each.reason}.") for each in rows.left_out
    ]


def left_out_sentences(rows: Rows) -> list[str]:
    return [f"{item.lead} {item.text}".strip() for item in left_out_items(rows)]


def hidden_sentence(evaluation: Evaluation, min_group: int, omissions: Omissions | None = None) -> str:
    withheld = set(omissions.withheld if omissions else ())
    names = [cells.group_label(*group.key) for group in evaluation.hidden if group.key not in withheld]
    return f"Fewer than {min_group} people, so not shown or judged: {some_of(names)}." if names else ""


def omission_sentences(omissions: Omissions) -> list[str]:
    """What a shared copy lacks, and why."""
    texts = {
        "This copy leaves out the people of {}, so that nobody can work out their figures.": omissions.removed,
        "It does not show {}, as that would give away a combination with too few people.": omissions.withheld,
    }
    return [text.format(some_of([cells.group_label(*key) for key in keys], 4)) for text, keys in texts.items() if keys]


def left_out_table(rows: Rows) -> list[Block]:
    """No block where no row was left out."""
    body = [
        [each.reason, cells.group_label(attributes, values), "hidden" if n is None else cells.count(n)]
        for each in rows.left_out
        for attributes, values, n in [((), (), each.n), *((g.attributes, g.values, g.n) for g in each.groups)]
    ]
    return [TableBlock("Rows left out, by group", ["Reason", "Group", "Rows"], body)] if body else []


def _by_group(left_out: LeftOut) -> str:
    groups = sorted((group for group in left_out.groups if group.n is not None), key=lambda group: -(group.n or 0))
    named = [f"{cells.group_label(g.attributes, g.values)} ({g.n:,})" for g in groups]
    return f"By group: {some_of(named)}." if named else ""

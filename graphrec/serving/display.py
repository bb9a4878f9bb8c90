"""A recommender in a notebook."""

from graphrec.data import display
from graphrec.serving.contents import Contents


def summary(rec: Contents) -> str:
    """An HTML table of what ``rec`` holds and is for."""
    added = f", of which {len(rec.added):,} added" if rec.added else ""
    tables = {role: rec.catalogue.attributes(role) for role in ("item", "user")}
    facts = {
        "Model": repr(rec.model),
        "Users": f"{len(rec.users):,}",
        "Items": f"{len(rec.items):,}{added}",
        "Interactions": f"{len(rec.histories.values):,}",
        "Repeats": "recommended" if rec.task.repeats else "hidden",
        "Target": ", ".join(rec.task.target or ()),
        **{f"Attributes of {role}s": x and ", ".join(x.columns) for role, x in tables.items()},
        "Index": rec.index and f"breadth {rec.index.breadth:,}",
    }
    return display.page(display.facts({name: fact for name, fact in facts.items() if fact}))

"""A summary as JSON."""

import msgspec

from flopscope.summary import Summary


def render(summary: Summary, **more: object) -> str:
    """`more` adds keys of its own, such as a prediction."""
    document = msgspec.structs.asdict(summary) | more
    del document["tables"]
    return msgspec.json.format(msgspec.json.encode(document), indent=2).decode() + "\n"

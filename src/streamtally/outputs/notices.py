"""A notice in words."""

from __future__ import annotations

from streamtally.outputs.text import conditions, printable
from streamtally.report.notice import SILENCE, Notice


def headline(notice: Notice) -> str:
    metric, monitor = notice.rule.partition("<")[0], printable(notice.monitor)
    where = f" for {printable(conditions(notice.key, ' and '))}" if notice.key else ""
    if notice.rule == SILENCE:
        return f"{monitor}: {'no events' if notice.status == 'firing' else 'events are back'}"
    if notice.status == "firing":
        return f"{monitor}: {metric} fell to about {notice.value:.2f}{where}"
    return f"{monitor}: {metric} {'alert has ended' if notice.cause else 'has recovered'}{where}"


def details(notice: Notice) -> str:
    """The sentences below the headline."""
    since, until = (f"{at:%Y-%m-%d %H:%M:%S} UTC" for at in (notice.since, notice.time))
    floor = f"its floor of {notice.floor:.3g}" if notice.floor else "its floor"
    if notice.status == "resolved":
        lines = [f"It lasted from {since} to {until}.", notice.cause or ""]
    elif notice.rule == SILENCE:
        lines = [f"Nothing has been counted since {since}, so no alert can fire."]
    else:
        lines = [f"It has been firing since {since}, below {floor} (the rule {notice.rule})."]
        lines += [
            f"It is worse in {printable(each['text'])}: {each['metric']} {each['value']:.2f}, "
            f"against {each['rest']:.2f} in the rest."
            for each in notice.slices[:1]
        ]
    return " ".join(filter(None, [*lines, notice.url]))

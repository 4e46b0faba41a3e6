"""Markdown tables of medians, with the range in brackets."""

import statistics


def spread(values, unit, digits):
    if None in values:
        return "-"
    figures = statistics.median(values), min(values), max(values)
    return "{} ({}-{})".format(*(f"{figure / unit:,.{digits}f}" for figure in figures))


def print_row(*cells, heading=False):
    print(f"| {' | '.join(cells)} |", flush=True)
    if heading:
        print("|---" * len(cells) + "|")

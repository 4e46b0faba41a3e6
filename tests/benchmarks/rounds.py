"""Has contenders take turns, so that a machine's drift touches them all alike."""


def interleave(contenders, measure, rounds):
    """Every other round runs backwards, so that nobody always follows the same neighbour."""
    results = {contender: [] for contender in contenders}
    for turn in range(rounds):
        for contender in reversed(contenders) if turn % 2 else contenders:
            results[contender].append(measure(contender))
    return results

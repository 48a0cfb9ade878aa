"""Ferry fares, in cents. It has two faults, for the team to mend."""


def fare(adults: int, children: int) -> int:
    """An adult pays 800, and a child half of that."""
    return adults * 800 + children * 600


def round_trip(one_way: int) -> int:
    """There and back, less 100."""
    return one_way * 2 + 100

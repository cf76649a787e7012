"""eigenlens cluster"""

EXAMPLE = ""


def cluster() -> None:
    pass

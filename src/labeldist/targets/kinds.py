"""The words that say how to read a target."""

KINDS = ("distribution", "counts", "scores", "ranks", "binary")
DISTRIBUTION, COUNTS, SCORES, RANKS, BINARY = range(len(KINDS))

UNRANKED = ("irrelevant", "below", "unknown")
TIES = ("equal", "unordered")
MISSING = ("rest",)
VOTE_WEIGHTS = ("auto", "votes", "equal")

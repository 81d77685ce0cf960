"""Finds by timing how many threads should share a short piece of work that is repeated.

Steps of a few microseconds gain from a second core only if the two pass data quickly. Cores that
share no cache, or that other processes use, make them slower, and neither shows beforehand.
"""

_WINDOW_SECONDS = 0.002  # over which one count is timed, at least
_SHORT_SECONDS = 0.002  # work that takes longer has steps that always repay their threads
_PATIENCE = 20  # so many times what a failed trial has cost pass before the next


class ThreadCount:
    """`count` starts at `most`. Now and then it is halved or doubled, and stays so if that pays."""

    def __init__(self, most: int) -> None:
        self.count = self._best = self._most = most
        self._best_pace = 0.0  # in seconds for one repeat
        self._until_trial = 0.0  # in seconds
        self._tries_more = False
        self._n_repeats, self._seconds = 0, 0.0  # of the current window

    def note(self, n_repeats: int, seconds: float) -> None:
        """Record how long some repeats took on `count` threads, and perhaps change `count`."""
        self._n_repeats += n_repeats
        self._seconds += seconds
        if self._seconds < _WINDOW_SECONDS or self._most == 1:
            return
        pace = self._seconds / self._n_repeats
        if self.count == self._best:
            self._best_pace = pace
            self._until_trial -= self._seconds
            if self._until_trial <= 0 and (pace < _SHORT_SECONDS or self._best < self._most):
                self.count = self._neighbour()
        elif pace < self._best_pace:
            self._best, self._until_trial = self.count, 2 * self._seconds
        else:
            lost = (pace - self._best_pace) * self._n_repeats
            self.count, self._until_trial = self._best, _PATIENCE * lost
            self._tries_more = not self._tries_more
        self._n_repeats, self._seconds = 0, 0.0

    def _neighbour(self) -> int:
        if self._best == 1 or (self._tries_more and self._best < self._most):
            return min(self._most, 2 * self._best)
        return self._best // 2

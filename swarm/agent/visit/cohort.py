"""Has the visits whose responses have arrived take their remaining steps together.

This is cohort scheduling (Larus and Parkes, 2002). A visit runs through more code and tables than
a processor's caches hold, and a step takes less than half as long straight after another visit has
taken it. So visits gather here, and then each step is taken by all of them, one after another.
"""

import math

import trio

# A cohort goes on once it has this many visits or bytes, or once its first has waited this long.
# More would gain little, and the wait is the least pause between two commits.
MAX_VISITS = 64
MAX_BYTES = 2**20
MAX_WAIT_SECONDS = 0.05
# When one pass of the event loop has taken this long, the rest of a cohort waits for the next.
MAX_PASS_SECONDS = 0.05


class Cohort:
    """The visits that wait for one another. Call `release` by `due_at`, or if no more can come."""

    def __init__(self) -> None:
        self.due_at = math.inf
        self._tasks: list[trio.lowlevel.Task] = []
        self._bytes = 0

    async def join(self, size: int, due_at: float) -> None:
        """Returns when the cohort goes on. It does so at once if cancelled, and loses no page."""
        if len(self._tasks) >= MAX_VISITS or self._bytes + size > MAX_BYTES:
            self.release()
        self._tasks.append(trio.lowlevel.current_task())
        self._bytes += size
        self.due_at = min(self.due_at, due_at)
        await trio.lowlevel.wait_task_rescheduled(self._abort)

    def release(self) -> None:
        tasks, self._tasks = self._tasks, []
        self._bytes = 0
        self.due_at = math.inf
        for task in tasks:
            trio.lowlevel.reschedule(task)

    def _abort(self, _: object) -> trio.lowlevel.Abort:
        self.release()
        return trio.lowlevel.Abort.FAILED


class Lockstep:
    """The pause between two steps, in which the other visits of a cohort catch up."""

    def __init__(self) -> None:
        self._steps_begun = 0

    async def pause(self) -> None:
        """It is never cancelled, so that a response that has arrived is archived."""
        while True:
            paused_at, steps_begun = trio.current_time(), self._steps_begun
            await trio.lowlevel.cancel_shielded_checkpoint()
            is_first = self._steps_begun == steps_begun
            if is_first or trio.current_time() - paused_at < MAX_PASS_SECONDS:
                self._steps_begun += 1
                return

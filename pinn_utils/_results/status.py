"""Why a run ended."""

from enum import Enum


class Status(Enum):
    """Why a run ended. A result's ``converged`` and the start of its ``message`` derive from it.

    Attributes:
        CONVERGED: An error estimate supports the result.
        COMPLETED: ``train`` or ``ode.learn`` took all of its steps. Its error is not estimated.
        TIMEOUT: The time or the step limit was reached first.
        INTERRUPTED: Ctrl-C stopped the run.
        STALLED: The run stopped improving before it reached the tolerance.
        NON_FINITE: A residual or a gradient is NaN or infinite.
        NOT_IDENTIFIABLE: The terms or the data leave a field or a parameter undetermined.
        INCONSISTENT: The observations contradict the model.

    >>> pu.train(pu.equations.klein_gordon(), steps=0).status is pu.Status.COMPLETED
    True
    """

    CONVERGED = "converged"
    COMPLETED = "completed"
    TIMEOUT = "timeout"
    INTERRUPTED = "interrupted"
    STALLED = "stalled"
    NON_FINITE = "non-finite"
    NOT_IDENTIFIABLE = "not identifiable"
    INCONSISTENT = "inconsistent"

    def format_message(self, detail: str = ".") -> str:
        """Return the status in words, followed by `detail`, which starts with its own separator."""
        return _HEADLINES.get(self, self.value.capitalize()) + detail


_HEADLINES = {
    Status.COMPLETED: "Finished",
    Status.TIMEOUT: "Out of time",
    Status.NON_FINITE: "Stopped",
    Status.NOT_IDENTIFIABLE: "Not determined",
}

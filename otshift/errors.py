"""The exception that is particular to otshift."""


class ConvergenceError(RuntimeError):
    """A solve ended before its interval was as narrow as asked.

    Attributes
    ----------
    lower, upper : float
        Proved bounds on the value, all the same.
    tol : float
        The relative width that was asked for.
    """

    def __init__(self, lower: float, upper: float, tol: float) -> None:
        super().__init__(lower, upper, tol)
        self.lower, self.upper, self.tol = lower, upper, tol

    def __str__(self) -> str:
        hint = "" if self.lower else " Or else it is too near 0 for float64 to resolve."
        return (
            f"The value lies in [{self.lower:.9g}, {self.upper:.9g}], but the solver could not "
            f"narrow that to tol={self.tol:g}. Raise max_iter if you set it, or loosen tol.{hint}"
        )

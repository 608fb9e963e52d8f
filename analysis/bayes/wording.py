"""Bayes factors for reading."""

import math


def format_bf(log_bf: float) -> str:
    """Three digits of a Bayes factor, however far it lies beyond the range of a float.

    Examples
    --------
    >>> [format_bf(log) for log in (0, 3, -3, 2000)]
    ['1.00', '20.1', '0.0498', '3.88e+868']
    """
    if math.isnan(log_bf):
        return ""
    if abs(log_bf) < math.log(999):
        return f"{math.exp(log_bf):#.3g}".removesuffix(".")
    exponent, fraction = divmod(log_bf / math.log(10), 1)
    digits, carry = f"{10**fraction:.2e}".split("e")
    return f"{digits}e{int(exponent) + int(carry):+d}"


def evidence(log_bf: float, effect: str) -> str:
    """Jeffreys's grades, as Lee & Wagenmakers (2013) name them.

    Examples
    --------
    >>> evidence(-1.5, "learning")
    'moderate evidence against learning (BF = 0.223)'
    """
    grades = {100: "extreme", 30: "very strong", 10: "strong", 3: "moderate"}
    grade = next((name for bf, name in grades.items() if abs(log_bf) >= math.log(bf)), None)
    side = "for" if log_bf > 0 else "against"
    verdict = f"{grade} evidence {side}" if grade else "no clear evidence for or against"
    return f"{verdict} {effect} (BF = {format_bf(log_bf)})"


def signed(value: float, digits: int = 2) -> str:
    """With a true minus sign, and none before zero."""
    return f"{value:z.{digits}f}".replace("-", "−")

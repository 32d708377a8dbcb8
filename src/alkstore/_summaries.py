"""Long text in one line, for a row of a table."""

import re

_SUMMARY_LENGTH = 200
_HEADING = r"Traceback \(most recent call last\):\n"
_FRAMES = rf"{_HEADING}(?: .*\n)*"


def error_summary(error: str | None, error_type: str | None) -> str:
    """The exception's name and the start of its message, on one line."""
    text, name = error or "", (error_type or "").rpartition(".")[2]
    if name:
        # A traceback ends with the exception, whose message may have many lines.
        lines = list(re.finditer(rf"^(?:[ |]*\| )?(?:\S+\.)?({re.escape(name)})(?::|$)", text, re.MULTILINE))
        text = text[lines[-1].start(1) :] if lines else f"{name}: {text}"
    else:
        # 1.0 stored no type. The exception is what follows the indented frames of the last traceback.
        text = re.split(rf"(?m)^{_FRAMES}", text)[-1]
    # The message of a StepFailed or a JobFailed quotes a traceback, of which only the last exception is of use here.
    text = re.sub(rf"(?s:{_HEADING}.*)?{_FRAMES}", "", text, count=1)
    return shortened(" ".join(text.split()), _SUMMARY_LENGTH)


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"

"""What to tell the user of an error."""


def reason(error: BaseException) -> str:
    """The error's message. Many have none, and a `MemoryError`'s may not say what it is."""
    if isinstance(error, MemoryError):
        return f"out of memory. {error}".strip()
    return str(error) or type(error).__name__

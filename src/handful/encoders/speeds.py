"""The speeds. A model file records only the name, so what a name stands for must never change."""

from handful.errors import InputError

EXACT = "exact"
SPEEDS = (EXACT, "balanced", "fast")
DEFAULT_SPEED = "balanced"


def check_speed(speed: str) -> None:
    if speed not in SPEEDS:
        raise InputError(f"There is no speed {speed!r}: choose from {', '.join(SPEEDS)}.")


def least_jpeg_side(speed: str, size: int) -> int | None:
    """A JPEG may be decoded at a half, a quarter or an eighth while both sides keep this many pixels."""
    return None if speed == EXACT else size * 3 // 2

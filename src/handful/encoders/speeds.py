"""The speeds. A model file records only the name, so what a name stands for must never change."""

from handful.errors import InputError

EXACT = "exact"
BALANCED, ADAPTIVE = "balanced", "adaptive"
FIXED_SPEEDS = (EXACT, BALANCED, "fast")  # These do the same work on every image.
SPEEDS = (*FIXED_SPEEDS, ADAPTIVE)
DEFAULT_SPEED = BALANCED
COARSE_SHARES = (3 / 8, 5 / 8)  # of the full side, for the looks that `adaptive` may take before the full one


def check_speed(speed: str) -> None:
    if speed not in SPEEDS:
        raise InputError(f"There is no speed {speed!r}: choose from {', '.join(SPEEDS)}.")


def full_look(speed: str) -> str:
    """The speed whose vectors this one gives when it looks at the full picture."""
    return BALANCED if speed == ADAPTIVE else speed


def coarse_sizes(speed: str, size: int, patch: int) -> list[int]:
    """The sides of the coarse looks, smallest first, in whole patches."""
    return [patch * round(share * size / patch) for share in COARSE_SHARES] if speed == ADAPTIVE else []


def least_jpeg_side(speed: str, size: int) -> int | None:
    """A JPEG may be decoded at a half, a quarter or an eighth while both sides keep this many pixels."""
    return None if speed == EXACT else size * 3 // 2

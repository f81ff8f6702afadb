"""A repeat finds its whole prompt in the provider's cache, as a new request in production would
not. So its tokens are put back where the case's first call had them."""

from typing import NamedTuple

from msgspec import structs

from noworse.core.trials import Trial, Turn


class CacheUse(NamedTuple):
    """Tokens, over all turns of a trial."""

    read: int = 0
    written: int = 0
    written_1h: int = 0


NO_CACHE = CacheUse()


def cache_use(trial: Trial) -> CacheUse:
    read = written = written_1h = 0
    for turn in trial.turns:
        for attempt in turn.attempts:
            if usage := attempt.usage:
                read += usage.cached
                written += usage.cache_write
                written_1h += usage.cache_write_1h
    return CacheUse(read, written, written_1h) if read or written or written_1h else NO_CACHE


def as_first_call(trial: Trial, first: CacheUse) -> list[Turn]:
    """Its attempts with no more read than `first`. The rest is written as there, or else new."""
    own = cache_use(trial)
    extra, unwritten = max(0, own.read - first.read), max(0, first.written - own.written)
    unwritten_1h = max(0, first.written_1h - own.written_1h)
    attempts = [attempt for turn in trial.turns for attempt in turn.attempts]
    for index, attempt in enumerate(attempts):
        if usage := attempt.usage:
            moved = min(extra, usage.cached)
            long = min(moved, unwritten_1h)
            short = min(moved - long, unwritten)
            extra, unwritten, unwritten_1h = extra - moved, unwritten - short, unwritten_1h - long
            usage = structs.replace(
                usage,
                input=usage.input + moved - long - short,
                cached=usage.cached - moved,
                cache_write=usage.cache_write + short,
                cache_write_1h=usage.cache_write_1h + long,
            )
            attempts[index] = structs.replace(attempt, usage=usage)
    return [Turn(tuple(attempts))]

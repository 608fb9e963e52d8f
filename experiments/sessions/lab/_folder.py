"""A lab's sessions folder: whether it can be written, and who has used an id in it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from experiments.common.errors import InputError
from experiments.sessions.format import FILE_STEM, QUESTIONNAIRE_MARK, check_participant, person
from experiments.sessions.reader import walk_files

MIN_FREE_BYTES = 5_000_000


@contextmanager
def claim(folder: Path, participant: str) -> Iterator[Path | None]:
    """Hold an id against other windows, and give its session file if it has one.

    The system releases the claim when the program ends, however it ends.
    """
    check_participant(participant)
    try:
        (folder / ".locks").mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(folder).free < MIN_FREE_BYTES:
            raise InputError(f"The disk that holds {folder} is full. Free some space first.")
        lock = FileLock(folder / ".locks" / f"subject-{person(participant)}").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Participant {participant} is running in another window.") from None
    except OSError as error:
        raise InputError(f"The folder {folder} cannot be written: {error.strerror}.") from None
    with lock:
        yield _find_session(folder, participant)


def _find_session(folder: Path, participant: str) -> Path | None:
    """Any file of that id counts, so that not even a lone sidecar is overwritten."""
    found = set()
    for path in walk_files(folder):
        stem = path.stem.replace(QUESTIONNAIRE_MARK, "")
        named = FILE_STEM.fullmatch(stem)
        if named and person(named["participant"]) == person(participant):
            found.add(path.with_name(f"{stem}.csv"))
    if len(found) > 1:
        first, second, *_ = sorted(found)
        raise InputError(f"Participant {participant} already has data, in {first} and {second}.")
    return found.pop() if found else None

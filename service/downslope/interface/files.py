"""Opening the user's files. Everything that the library or the command line saves is `written`."""

import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from downslope.errors import InvalidInputError
from downslope.wording import printable

FilePath = str | os.PathLike[str]


@contextmanager
def opened(source: Any) -> Iterator[BinaryIO]:
    """Yield a path or an open file as bytes that can be read more than once."""
    name = "the file"
    file = source
    with ExitStack() as stack:
        try:
            if isinstance(source, str | os.PathLike):
                name = f'"{printable(str(source)[:500])}"'
                file = stack.enter_context(Path(source).expanduser().open("rb"))
            if getattr(file, "closed", False) or isinstance(file.read(0), str):
                raise InvalidInputError(
                    'The file is closed, or open as text. Open it with "rb", or give its path.'
                )
            if not file.seekable():
                pipe = file
                file = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
            yield file
        except OSError as error:
            reason = f"Cannot read {name}: {error.strerror}."
            raise InvalidInputError(reason, code="unreadable_file") from None


@contextmanager
def written(output: FilePath | BinaryIO, inputs: Iterable[object] = ()) -> Iterator[BinaryIO]:
    """Yield a file to write, unless the output is one of the inputs under any name.

    A regular file is replaced only when the block succeeds. An open file, a pipe or a device cannot
    be replaced, so it is written directly.
    """
    check_output(output, inputs)
    if not isinstance(output, str | os.PathLike):
        yield output
        return
    path = Path(output).expanduser()
    try:
        with _opened_for_writing(path) as file:
            yield file
    except OSError as error:
        raise InvalidInputError(f'Cannot write "{output}": {error.strerror}.') from None


def check_output(output: FilePath | BinaryIO, in_use: Iterable[object] = ()) -> None:
    """Refuse an output that has no folder, or that is one of the paths or open files in use."""
    if isinstance(output, str | os.PathLike):
        folder = Path(output).expanduser().parent
        if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises for a very long name.)
            raise InvalidInputError(f'Cannot write "{output}": there is no folder "{folder}".')
    identity = _identity(output)
    if identity is not None and identity in map(_identity, in_use):
        raise InvalidInputError(
            f'Writing "{output}" would replace a file that is in use here. Choose another name.'
        )


def _identity(file: Any) -> object:
    """Return a value that all the names of one regular file share, or None for anything else."""
    try:
        if isinstance(file, str | os.PathLike):
            path = Path(file).expanduser()
            if not path.exists():
                return path.resolve()
            status = path.stat()
        else:
            status = os.fstat(file.fileno())
    except (OSError, ValueError, AttributeError, RuntimeError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return status.st_dev, status.st_ino


@contextmanager
def _opened_for_writing(path: Path) -> Iterator[BinaryIO]:
    try:
        earlier = path.stat()
    except FileNotFoundError:
        earlier = None

    # Links are followed one by one, because /dev/stdout leads through /dev/fd to whatever file the
    # shell has opened. The shell goes on using that file, so it must not be replaced.
    while path.is_symlink() and path.parent.resolve() != Path("/dev/fd").resolve():
        path = path.parent / path.readlink()
    if earlier and path.parent.resolve() == Path("/dev/fd").resolve():
        with os.fdopen(os.dup(int(path.name)), "wb") as file:
            yield file
    elif earlier and not stat.S_ISREG(earlier.st_mode):
        with path.open("wb") as file:
            yield file
    else:
        draft = path.with_name(f".downslope-{secrets.token_hex(8)}")
        try:
            with draft.open("xb") as file:
                if earlier:
                    path.open("ab").close()  # This fails if the file is read-only.
                    with suppress(OSError, AttributeError):  # Not everyone may give a file away.
                        os.chown(draft, -1, earlier.st_gid)
                        os.chown(draft, earlier.st_uid, -1)
                    shutil.copymode(path, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

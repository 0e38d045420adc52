"""The private folder where the server of `typica serve` keeps its database and its password."""

import fcntl
import os
import secrets
import stat
from pathlib import Path

from platformdirs import user_data_path

from ...errors import TypicaError


def private_home() -> Path:
    """Make the server's folder, and close it and its database to other users.

    Returns
    -------
    Path
        `PREFECT_HOME`, or else typica's data folder. The default is apart from the user's own
        Prefect database, which another version of Prefect may have to read.

    Raises
    ------
    TypicaError
        If the folder cannot be made, or is not this user's alone.
    """
    home = Path(os.environ.get("PREFECT_HOME") or user_data_path("typica")).expanduser().absolute()
    remedy = "set PREFECT_HOME to a folder of your own"
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        found = home.stat()
        if found.st_uid != os.geteuid() or found.st_mode & stat.S_ISVTX:
            raise TypicaError(f"The server's folder {home} is shared with other users: {remedy}.")
        home.chmod(0o700)
        # SQLite gives its journals the mode of the database.
        (home / "prefect.db").touch(0o600)
        for file in home.glob("prefect.db*"):
            file.chmod(0o600)
    except OSError as error:
        raise TypicaError(
            f"The server's folder {home} cannot be used ({error.strerror}): {remedy}."
        ) from error
    return home


def new_password() -> str:
    """Return a random `name:password`, as Prefect's sign-in page asks for it."""
    return f"typica:{secrets.token_urlsafe()}"


def stored_password(path: Path) -> str:
    """Read the password in a file, first making one if the file is missing or empty.

    Parameters
    ----------
    path : Path
        The file, which only its owner can read from the moment that it exists.

    Returns
    -------
    str
        The name and password, joined by a colon.
    """
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Two servers that start together must agree.
        os.fchmod(file.fileno(), 0o600)
        if not (password := file.read().strip()):
            password = new_password().encode()
            file.write(password + b"\n")
    if not password.isascii():
        raise TypicaError(f"The password in {path} is not ASCII: delete the file to get a new one.")
    return password.decode()

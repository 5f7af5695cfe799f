"""Bring a database to this release's format. Tables come from numbered migrations; views are rebuilt."""

from importlib import resources

from foldcast.errors import WorkspaceError
from foldcast.keys import digest
from foldcast.store.database import Store


def _scripts(folder: str) -> dict[str, str]:
    files = sorted((resources.files("foldcast.sql") / folder).iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text(encoding="utf-8") for file in files if file.name.endswith(".sql")}


def migrations() -> dict[int, str]:
    return {int(name.split("_")[0]): script for name, script in _scripts("migrations").items()}


def stored_format(store: Store) -> tuple[int, str]:
    """The format version and the key of the views. A format newer than this release's is refused."""
    if not store.scalar("SELECT count(*) FROM duckdb_tables() WHERE table_name = 'format'"):
        return 0, ""
    version, views = store.query("SELECT version, views FROM format").row(0)
    if version > (newest := max(migrations())):
        raise WorkspaceError(
            f"this workspace has format {version} and this foldcast reads up to {newest}: upgrade foldcast"
        )
    return version, views


def migrate(store: Store) -> None:
    """Apply what is missing, in one transaction."""
    steps, views = migrations(), _scripts("views")
    version, views_key = stored_format(store)
    if (version, views_key) == (max(steps), digest(views)):
        return
    with store.transaction():
        for script in [*(script for number, script in steps.items() if number > version), *views.values()]:
            store.execute(script)
        store.execute("DELETE FROM format")
        store.execute("INSERT INTO format VALUES ($version, $views)", version=max(steps), views=digest(views))

"""Deleting objects. It is one transaction, so a kill leaves all of them or only the needed ones."""

from supervisor.checkpoints.capture import decode_seen
from supervisor.checkpoints.compare import Reach
from supervisor.checkpoints.store import Store


def sweep(store: Store, needed: set[str], writes_when_listed: int) -> bool:
    """Deletes unneeded objects. Returns False instead if a checkpoint is newer than the `needed` list."""
    with store.writing(alone=True):
        if store.writes != writes_when_listed + 1 or store.writers > 1:
            return False
        database = store.database
        kept = Reach(store).add(needed)
        kept |= {piece for large in store.large_files() & kept for piece in store.pieces(large)}
        unneeded = [
            row for row in database.execute("SELECT DISTINCT digest FROM objects") if row[0] not in kept
        ]
        store.listings = {}
        store.sweeps += 1
        database.executemany("DELETE FROM objects WHERE digest = ?", unneeded)
        # A capture assumes that every file in `seen` is stored, so rows with deleted objects must go.
        stale = [
            (row,)
            for row, files in database.execute("SELECT rowid, files FROM seen")
            if any(digest not in kept for _, digest in decode_seen(files).values())
        ]
        database.executemany("DELETE FROM seen WHERE rowid = ?", stale)
    with store.reading():
        store.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return True

"""Looking after a shmem session from outside."""

from . import _fmq, _process


class Session:
    """A shmem session, by its name or its shmid. This does not join it. `user` is a user id, by default your own."""

    def __init__(self, name_or_shmid: str | int, *, user: int | None = None) -> None:
        if isinstance(name_or_shmid, str):
            name_or_shmid = _fmq.session_id(name_or_shmid, None if user is None else str(user))
        self.shmid = name_or_shmid

    def free_memory(self, segment_id: int = 0) -> int:
        """The bytes of a segment that no message refers to."""
        return _fmq.free_memory(self.shmid, segment_id)

    def region_size(self, region_id: int) -> int:
        """The size of a region, in bytes."""
        return _fmq.region_size(self.shmid, region_id)

    def reset(self) -> None:
        """Frees, acknowledges and logs each unread message, and keeps the segments and regions."""
        log = _process.current.start()
        _fmq.reset_session(self.shmid)
        log.flush()

    def remove(self, *, force: bool = False) -> None:
        """Removes the session's files, if it has any. One that is in use raises `StateError`, unless `force` is set."""
        _fmq.remove_session(self.shmid, force)

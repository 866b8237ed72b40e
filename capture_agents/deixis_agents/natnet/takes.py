"""Makes Motive record a take of its own for each session, and raises an alarm if it does not."""

from deixis.clocks import SECOND_NS
from deixis.fields import file_name
from deixis.wire import TakeNews

_CONFIRMED_WITHIN_NS = 3 * SECOND_NS // 2
_ATTEMPTS = 3


class Takes:
    """A take that somebody started in Motive is left running, unless the agent missed Record."""

    def __init__(self) -> None:
        self.problem: str | None = None
        self._heard = False
        self._session: str | None = None
        self._ours = self._confirmed = self._foreign = False
        self._attempts = 0
        self._asked_ns = 0

    def commands(self, news: TakeNews | None, recording: bool | None, now_ns: int) -> list[str]:
        """What to send now. `recording` is what Motive's latest frame says, if frames come."""
        if news is None or recording is None:
            return []
        wanted = news.recording
        if not self._heard and wanted and recording:
            # The agent has restarted in mid-session.
            self._session, self._ours, self._confirmed = wanted.session, True, True
        self._heard = True
        if self._session != (wanted.session if wanted else None):
            if self._ours and (recording or not (self._confirmed or self._is_overdue(now_ns))):
                return self._stop(recording, now_ns)
            self._session = wanted.session if wanted else None
            self._ours = self._confirmed = False
            self._foreign, self._attempts, self.problem = recording, 0, None
        if wanted is None:
            return []
        if self._foreign and recording:
            self.problem = (
                "Motive was already recording, so its take has another name than the session. "
                "Stop it there, and one with the session's name begins."
            )
        elif recording:
            self._confirmed, self._attempts, self.problem = True, 0, None
        elif self._confirmed:
            self._ours = False
            self.problem = "Motive's own take has stopped early. Deixis is still recording."
        else:
            self._foreign = False
            return self._start(f"{file_name(wanted.name)}-take{wanted.take}", now_ns)
        return []

    def _is_overdue(self, now_ns: int) -> bool:
        return now_ns - self._asked_ns > _CONFIRMED_WITHIN_NS

    def _start(self, name: str, now_ns: int) -> list[str]:
        if self._attempts and not self._is_overdue(now_ns):
            return []
        if self._attempts:
            self.problem = (
                "Motive has not started its own take. Check that it is in Live mode and has a "
                "folder to record to. Deixis records regardless."
            )
        if self._attempts == _ATTEMPTS:
            return []
        self._ours, self._attempts, self._asked_ns = True, self._attempts + 1, now_ns
        return [f"SetRecordTakeName,{name}", "StartRecording"]

    def _stop(self, recording: bool, now_ns: int) -> list[str]:
        if not recording:
            return []  # A start is still on its way.
        if not self._confirmed:
            self._confirmed, self._attempts = True, 0
        if self._attempts and not self._is_overdue(now_ns):
            return []
        if self._attempts:
            self.problem = "Motive has not stopped its own take. Stop it there."
        self._attempts, self._asked_ns = self._attempts + 1, now_ns
        return ["StopRecording"]

"""Keeping the tables up with the edits, in the background."""

import sys
import threading

from carotid_marl.errors import UsageError
from carotid_marl.study.folder import FolderBusyError, Results
from carotid_marl.study.publish import holding

RETRY_S = 1.0


class Publisher:
    """It keeps trying while another process holds the folder, or a table cannot be replaced."""

    def __init__(self, results: Results) -> None:
        self._results, self._closing, self._complaint = results, False, ""
        self._wake, self._tried = threading.Event(), threading.Condition()
        self._busy = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def catch_up(self, wait_s: float) -> bool:
        """Whether the tables were up to date within that time."""
        with self._tried:
            self._wake.set()
            return self._tried.wait_for(lambda: not (self._busy or self._results.unpublished.exists()), wait_s)

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join()

    def _run(self) -> None:
        while True:
            self._wake.clear()
            last = self._closing
            if self._results.unpublished.exists():
                self._publish()
            if last:
                return
            self._wake.wait(RETRY_S)

    def _publish(self) -> None:
        with self._tried:
            self._busy = True
        try:
            with holding(self._results, wait_s=0):
                pass
        except FolderBusyError:
            pass
        except (OSError, UsageError) as error:
            if self._complaint != str(error):
                print(f"The edits are saved, but the tables wait: {error}", file=sys.stderr)
            self._complaint = str(error)
        finally:
            with self._tried:
                self._busy = False
                self._tried.notify_all()

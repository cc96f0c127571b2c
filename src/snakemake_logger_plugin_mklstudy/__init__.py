"""Snakemake logger plugin `mklstudy`: a progress bar instead of a message for each job.

Snakemake's log file still receives every message. Snakemake imports every installed plugin at startup, before the
Snakefile selects its copy of `mklstudy`. A plugin must therefore not import that package.
"""

import logging
import sys
from dataclasses import dataclass, field

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.settings import LogHandlerSettingsBase
from tqdm import tqdm

_BAR_FORMAT = "Jobs {n}/{total} |{bar:30}| {elapsed}"
# The run summary names each failed job and its cause. These messages repeat that, and have no event of their own.
_REDUNDANT_ERRORS = (
    "returned non-zero exit status",
    "died with <Signals.",
    "a job execution failed",
    "did not complete successfully",
)


@dataclass
class LogHandlerSettings(LogHandlerSettingsBase):
    brief: bool = field(default=False, metadata={"help": "Also hide the messages that precede the first job."})


class LogHandler(LogHandlerBase):
    """Prints messages in Snakemake's format until jobs start, and then only a progress bar, warnings and errors.

    With `--dry-run`, `--verbose`, `--printshellcmds` or `--quiet`, it prints whatever Snakemake's filter passes.
    """

    writes_to_stream = True
    writes_to_file = has_filter = has_formatter = needs_rulegraph = False

    def __post_init__(self) -> None:
        options = self.common_settings
        self._stream = sys.stdout if options.stdout else sys.stderr
        self._uses_bar = not (options.dryrun or options.verbose or options.printshellcmds or options.quiet)
        self._hides_details = getattr(self.settings, "brief", False)
        self._bar: tqdm | None = None

    def emit(self, record: logging.LogRecord) -> None:
        event = getattr(record, "event", None)
        if self._hides_details and event == LogEvent.PROGRESS:
            self._update_bar(record.__dict__["done"], record.__dict__["total"])
        elif not self._hides_details or (record.levelno >= logging.WARNING and not _is_redundant(record)):
            message = self.format(record)
            if message not in ("", "None"):  # Snakemake logs some events with None as the message.
                tqdm.write(f"\n{message}" if event == LogEvent.JOB_INFO else message, self._stream)
                self._stream.flush()
        # The table of job counts is the last message before the first job.
        self._hides_details |= self._uses_bar and event == LogEvent.RUN_INFO

    def _update_bar(self, n_done: int, n_total: int) -> None:
        if self._bar is None:
            interval = 0.1 if sys.stderr.isatty() else 30  # Each update stays in a batch job's output file.
            self._bar = tqdm(total=n_total, bar_format=_BAR_FORMAT, mininterval=interval, maxinterval=1e9, miniters=1)
        self._bar.total = n_total
        self._bar.update(n_done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        super().close()


def _is_redundant(record: logging.LogRecord) -> bool:
    is_job_error = getattr(record, "event", None) == LogEvent.JOB_ERROR
    return is_job_error or any(text in record.getMessage() for text in _REDUNDANT_ERRORS)

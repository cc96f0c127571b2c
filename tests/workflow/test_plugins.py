"""The scheduler and logger plugins, without Snakemake."""

import logging
from types import SimpleNamespace

import pytest
from snakemake_interface_logger_plugins.common import LogEvent

from snakemake_logger_plugin_mklstudy import LogHandler, LogHandlerSettings
from snakemake_scheduler_plugin_mklstudy import Scheduler


@pytest.mark.parametrize(
    ("requests", "expected_indices"),
    [
        pytest.param([(1, 10)] * 4, [0, 1, 2], id="highest priority first"),
        pytest.param([(4, 10), (1, 10)], [], id="cores are reserved"),
        pytest.param([(1, 10), (3, 10), (1, 10)], [0], id="cores are reserved after a selection"),
        pytest.param([(1, 80), (1, 80), (1, 20)], [0, 2], id="memory is not reserved"),
    ],
)
def test_scheduler_selects_jobs_by_priority(requests, expected_indices):
    jobs = [
        SimpleNamespace(priority=-index, scheduler_resources={"_cores": n_cores, "mem_mb": mem_mb})
        for index, (n_cores, mem_mb) in enumerate(requests)
    ]
    selected = Scheduler(None, None, None).select_jobs(jobs[::-1], jobs, {"_cores": 3, "mem_mb": 100}, {})
    assert selected == [jobs[index] for index in expected_indices]


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (None, {"job counts", "Jobs 1/2", "low disk"}),
        ("brief", {"Jobs 1/2", "low disk"}),
        ("printshellcmds", {"job counts", "rule fit", "low disk", "Error in rule"}),
        ("dryrun", {"job counts", "rule fit", "low disk", "Error in rule"}),
    ],
)
def test_logger_replaces_job_messages_with_progress_bar(option, expected, capsys):
    options = {name: name == option for name in ("stdout", "dryrun", "verbose", "printshellcmds", "quiet")}
    handler = LogHandler(SimpleNamespace(**options), LogHandlerSettings(brief=option == "brief"))
    for fields in [
        {"msg": "job counts", "event": LogEvent.RUN_INFO},
        {"msg": "rule fit", "event": LogEvent.JOB_INFO},
        {"msg": "None", "event": LogEvent.PROGRESS, "done": 1, "total": 2},
        {"msg": "low disk", "levelno": logging.WARNING},
        {"msg": "Error in rule", "event": LogEvent.JOB_ERROR, "levelno": logging.ERROR},
    ]:
        handler.handle(logging.makeLogRecord({"levelno": logging.INFO} | fields))
    handler.close()
    stderr = capsys.readouterr().err
    candidates = ("job counts", "rule fit", "Jobs 1/2", "low disk", "Error in rule", "None")
    assert {text for text in candidates if text in stderr} == expected

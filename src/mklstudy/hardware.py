"""The machine that a job runs on."""

import platform
import re
from pathlib import Path


def get_processor_name() -> str:
    """Return the processor's name."""
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return match[1].strip() if match else platform.processor() or platform.machine()

"""Holds the Java options with which both planes start a JVM that mostly schedules tasks."""

import os
import re

_READ_BY_JAVA = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")


def quick_java() -> str:
    """Returns options for a quick start: no optimising compiler, and the serial collector.

    In such a JVM that compiler costs more than it saves. The collector is left out if the
    environment chooses one, since Java refuses a second.
    """
    chosen = " ".join(os.environ.get(name, "") for name in _READ_BY_JAVA)
    collector = "" if re.search(r"\+Use\w+GC\b", chosen) else " -XX:+UseSerialGC"
    return f"-XX:TieredStopAtLevel=1{collector}"

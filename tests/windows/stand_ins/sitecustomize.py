"""Every Python under Wine starts with this."""

import logging
import os
import sys
import types

# PsychoPy imports pyserial's list of ports, which needs a function that Wine 8 lacks.
ports = types.ModuleType("serial.tools.list_ports_windows")
ports.comports = lambda include_links=False: []
sys.modules[ports.__name__] = ports

if os.environ.get("LOG_SCREENS"):  # So that a test can read what the window shows.
    log = logging.getLogger("rulecraft.display")
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel("DEBUG")

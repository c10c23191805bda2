"""Runs Python programs in fresh environments, and pays for their libraries' imports only once.

Each line of input is a JSON list of a program's arguments, its variables and a file for its
output. Each line of output is an exit status.
"""

import importlib
import json
import os
import runpy
import sys
import traceback

for library in sys.argv[1:]:
    importlib.import_module(library)

for line in sys.stdin:
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    sys.argv, variables, output = json.loads(line)
    os.environ.update(variables)
    status = 1
    with open(output, "w") as sys.stdout:  # noqa: PTH123
        try:
            runpy.run_path(sys.argv[0], run_name="__main__")
            status = 0
        except Exception:
            traceback.print_exc(file=sys.stdout)
    os._exit(status)

os._exit(0)  # an orderly exit takes seconds

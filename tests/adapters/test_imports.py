import subprocess
import sys

SCRIPT = """
import sys
import qnopt

assert not {"torch", "jax", "autograd"} & sys.modules.keys()
for name in ("torch", "jax"):
    sys.modules[name] = None  # As if it were not installed.
    try:
        getattr(qnopt, name)
    except ModuleNotFoundError as error:
        print(error)
"""


def test_frameworks_are_imported_late_and_a_missing_one_names_its_extra():
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert 'pip install ".[torch]"' in printed and 'pip install ".[jax]"' in printed

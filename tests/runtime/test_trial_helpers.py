import subprocess
import sys

# In a process of its own, since the test runner has threads.
SCRIPT = """
import subprocess, psutil
from hogwild.runtime.preflight import _ending_helpers
server = subprocess.Popen(
    ["sh", "-c", "read go; sleep 30 & echo $!; wait $!; echo $?"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
)
with _ending_helpers():
    helper = subprocess.Popen(["sleep", "30"])
    server.stdin.close()
    servers_child = psutil.Process(int(server.stdout.readline()))
print(helper.wait(10))
servers_child.kill()
print(int(server.stdout.readline()))
"""


def test_a_trial_ends_its_own_helpers_and_spares_those_of_an_older_process():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=60)
    assert done.stdout.split() == ["-15", "137"], done.stderr

"""Has the server run the program that this file is named as. It passes signals on, and ends as the program does."""

import marshal
import os
import signal
import socket
import sys

PASSED_ON = {signal.SIGINT, signal.SIGTERM}

folder = sys.argv[0].rpartition("/")[0]
signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
connection = socket.socket(socket.AF_UNIX)
connection.connect(f"{folder}/socket")
socket.send_fds(connection, [b"."], [0, 1, 2])
connection.sendall(marshal.dumps((os.getpid(), sys.argv, dict(os.environ), os.getcwd())))  # noqa: PTH109

answers = connection.makefile()
pid = int(answers.readline() or sys.exit(f"The program did not start. See {folder}/log"))
for number in PASSED_ON:
    signal.signal(number, lambda received, _: os.kill(pid, received))
signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_ON)

status = int(answers.readline())
if status < 0:
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
os._exit(status)

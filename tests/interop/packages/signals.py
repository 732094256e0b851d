"""Through the npm launcher, signals and exit codes are as they would be without it."""

import fcntl
import os
import signal
import sys
import termios

# Ends at SIGTERM, with 40 and the number of its SIGINTs.
COUNTER = """
import os, signal, sys
both, count = {signal.SIGINT, signal.SIGTERM}, 0
signal.pthread_sigmask(signal.SIG_BLOCK, both)
print(os.getpid(), flush=True)
while signal.sigwait(both) == signal.SIGINT:
    count += 1
    print("interrupted", flush=True)
sys.exit(40 + count)
"""


def check_signals(user, launcher):
    user.env["TOKENLEDGER_DISABLED"] = "1"
    run = [*launcher, "run", "--"]
    assert user.run([*run, "sh", "-c", 'cat; echo "$0"', "a 'b' $c"], "given\n") == "given\na 'b' $c\n"
    user.run([*run, "sh", "-c", "exit 7"], code=7)
    user.run([*run, "sh", "-c", "kill -HUP $$"], code=-signal.SIGHUP)

    keyboard, terminal = os.openpty()
    at_terminal = {"stdin": terminal, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    for place in ({}, at_terminal):
        with user.running([*run, sys.executable, "-c", COUNTER], **place) as process:
            is_launcher_there = int(process.stdout.readline()) != process.pid
            if place:
                # Held up, so that a SIGINT that it wrongly passed on would not merge with the first.
                process.send_signal(signal.SIGSTOP if is_launcher_there else 0)
                os.write(keyboard, b"\x03")
            else:
                process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "interrupted\n"
            process.send_signal(signal.SIGCONT)
            process.terminate()
            assert process.wait(60) == 41, process.returncode
    del user.env["TOKENLEDGER_DISABLED"]

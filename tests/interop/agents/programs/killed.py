"""Makes a call, and is killed at once."""

import os
import signal
import sys

import anthropic
from bot import ASK

anthropic.Anthropic(api_key=sys.argv[1]).messages.create(**ASK)
os.kill(os.getpid(), signal.SIGKILL)

"""`tokenledger grafana` starts a real Grafana, whose plugin reads the demo from the SQL port."""

import re
import time
from pathlib import Path

from common import BIN, new_user, patiently
from grafana_api import Grafana

PORT = 3300
DEMO = [BIN, "up", "--demo", "--http=127.0.0.1:0", "--grpc=127.0.0.1:0", "--sql=127.0.0.1:0"]


def check(user):
    # It ends before now, since the demo goes on adding requests.
    until = int(time.time()) - 3600
    since = until - 28 * 86400
    within = f"time >= toDateTime({since}) AND time < toDateTime({until} + 1)"
    requests = int(user.run([BIN, "query", f"SELECT count() FROM usage WHERE {within}"]))
    with user.running([BIN, "grafana", f"--port={PORT}"]):
        file = Path(user.env["TOKENLEDGER_HOME"], "state/grafana-password")
        grafana = Grafana(f"http://127.0.0.1:{PORT}", patiently(file.read_text).strip(), since, until)
        patiently(grafana.check_provisioned)
        assert grafana.totals()["Requests"] == requests > 0, (grafana.totals(), requests)
        filled = grafana.run_every_query()
        print(filled)
        # The demo has no team.
        assert all(count for uid, count in filled.items() if uid != "tokenledger-people"), filled


with new_user() as user, (user.folder / "demo.log").open("w") as log:
    with user.running(DEMO, stderr=log):

        def demo_home():
            said = Path(log.name).read_text()
            assert (found := re.search(r"TOKENLEDGER_HOME=(\S+) ", said)), said
            return found[1]

        user.env["TOKENLEDGER_HOME"] = patiently(demo_home)
        check(user)
print("ok")

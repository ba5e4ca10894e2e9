"""`%memcluster`."""

from typing import Any

from IPython.core.magic import Magics, line_magic, magics_class
from IPython.display import display

from ..render.document import to_bundle
from .parsing import Parser, pairs, usage_errors

PARSER = Parser("%memcluster", "Start a Dask cluster, or reuse it.", "%%memcluster KIND [options]")
PARSER.add_argument("kind", nargs="?", default="local")
PARSER.add_argument("--workers", metavar="N")
PARSER.add_argument("--threads", metavar="N")
PARSER.add_argument("--memory", metavar="SIZE")
PARSER.add_argument("--env", metavar="NAME=VALUE", action="append")


@magics_class
class ClusterMagics(Magics):
    shell: Any

    @line_magic
    def memcluster(self, line: str) -> None:
        from ..api.clusters import plan_cluster, start_cluster
        from ..clusters.survey import survey

        with usage_errors("%memcluster", line):
            given = PARSER.parse(line)
            env = pairs("--env", given.env)
            plan = plan_cluster(
                given.kind, workers=given.workers, threads=given.threads, memory=given.memory, env=env
            )
            client = self.shell.user_ns.get("client")
            if getattr(client, "_plan", None) != plan or client.status != "running":
                if hasattr(client, "_plan"):
                    client.close()
                client = start_cluster(plan)
        self.shell.user_ns.update(client=client, cluster=client.cluster)
        display(to_bundle([*plan._blocks(), *survey(client, plan.env).blocks()]), raw=True)

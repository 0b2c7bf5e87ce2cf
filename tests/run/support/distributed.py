"""The recordings that the tests of distributed training share. Every job stays on the loopback interface."""

from support import Recording, report

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}


def torchrun(ranks, *options):
    rendezvous = "--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"
    return "torchrun", *rendezvous, "--nproc-per-node", str(ranks), *options


class Case(Recording):
    """A scene that is some of the iterations of one trace, which its truth names."""

    def __init__(self, recording, name):
        super().__init__(recording.trace, recording.status, recording.stdout, recording.stderr, name)
        self.last = max(self.truth["first"], self.truth["last"])

    def report(self, kind, *arguments):
        return super().report(kind, "--iteration", f"{self.truth['first']}-{self.last}", *arguments)

    def last_step(self, name, *arguments):
        return report(name, self.trace, "--iteration", self.last, "--rank", 0, *arguments)

    def fsdp(self):
        return self.report("fsdp", "--root", self.name)

    def findings(self):
        return {row["finding"]: row["bytes"] for row in self.fsdp()["findings"]}

    def category_peaks(self, device):
        rows = self.last_step("summary", "--device", device)["categories"]
        return {row["category"]: row["peak"] for row in rows}


def on_two_ranks(record, name):
    return Case(record("distributed/two_ranks.py", launcher=torchrun(2), env=LOOPBACK), name)


def on_fake_group(record, name):
    return Case(record("distributed/fake_group.py", no_gpu=True), name)

"""Small, legal, extreme requests against a real server under an 8 GiB cap, one at a time.

Run with `python -m tests.extremes [--count N]` on Linux. Each request must end within twice the
time limit and within the memory budget, by a result or a clear refusal, while `/healthz` answers.
One that takes long is sent again and abandoned, and the work must then stop within a second.
"""

import argparse
import gzip
import io
import json
import random
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import get_args

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from downslope.schemas.optimizers import METHODS
from downslope.schemas.plots import Kind
from downslope.schemas.requests import Extra
from downslope.settings import GIB, MIB
from tests.servers import connect, in_process, raw_post

CAP = 8 * GIB
HEALTH_SECONDS, STOP_SECONDS = 0.25, 1.0
LINE = {"x": [1, 2, 3], "y": [3, 5, 7.5]}


def generated(rows, features):
    return {"synthetic": {"rows": rows, "features": features}}


def workbook(sheets, corner):
    """Each sheet has only its first cell and this one."""
    xml, numbers = "http://schemas.openxmlformats.org", range(1, sheets + 1)
    main, links = (
        f'xmlns="{xml}/spreadsheetml/2006/main"',
        f"{xml}/officeDocument/2006/relationships",
    )
    row = corner.lstrip("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    cells = (
        f'<row r="1"><c r="A1"><v>1</v></c></row><row r="{row}"><c r="{corner}"><v>2</v></c></row>'
    )
    names = "".join(f'<sheet name="s{n}" sheetId="{n}" r:id="r{n}"/>' for n in numbers)
    targets = "".join(
        f'<Relationship Id="r{n}" Type="{links}/worksheet" Target="worksheets/s.xml"/>'
        for n in numbers
    )
    book = f'<Relationship Id="r" Type="{links}/officeDocument" Target="xl/workbook.xml"/>'
    related = f'<Relationships xmlns="{xml}/package/2006/relationships">{{}}</Relationships>'
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", related.format(book))
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook {main} xmlns:r="{links}"><sheets>{names}</sheets></workbook>',
        )
        archive.writestr("xl/_rels/workbook.xml.rels", related.format(targets))
        archive.writestr(
            "xl/worksheets/s.xml", f"<worksheet {main}><sheetData>{cells}</sheetData></worksheet>"
        )
    return file.getvalue()


def parquet(rows, columns, value=0.0):
    column = pa.repeat(value, rows)
    pq.write_table(
        pa.table({f"c{n}": column for n in range(columns)}),
        file := io.BytesIO(),
        compression="zstd",
    )
    return file.getvalue()


def zeros(rows, columns):
    np.save(file := io.BytesIO(), np.zeros((rows, columns), "u1"))
    return gzip.compress(file.getvalue(), 6)


def packed(head, line, size):
    return gzip.compress(head + line * (size // len(line)), 6)


def known_cases():
    """Requests that once bought unbounded work."""
    minibatch, many = {"method": "minibatch", "max_steps": 200}, range(256)
    for size in (20_000, 50_000):
        yield (
            "/v1/fit",
            {"dataset": generated(100_000, 2), "optimizer": minibatch | {"batch_size": size}},
        )
    yield "/v1/datasets", workbook(1, "AD1000000")
    yield "/v1/datasets", workbook(1000, "AD1000000")
    yield (
        "/v1/fit",
        {"dataset": {"records": [{f"k{n}": 1, "y": n} for n in range(14_000)], "target": "y"}},
    )
    unshuffled = [minibatch | {"max_steps": 1, "shuffle": False, "batch_size": n + 1} for n in many]
    yield "/v1/compare", {"dataset": generated(500_000, 1), "optimizers": unshuffled}
    nesterov = [{"method": "nesterov", "max_steps": 10, "momentum": n / 256} for n in many]
    yield "/v1/compare", {"dataset": generated(2000, 1000), "optimizers": nesterov}
    noisy = [{"method": "sgd", "learning_rate": 0.05, "max_steps": 300, "seed": n} for n in many]
    yield (
        "/v1/plots/parameters?width=3000&height=3000",
        {"dataset": generated(200, 11), "optimizers": noisy},
    )
    yield "/v1/fit", {"dataset": generated(10**8, 1), "optimizer": {"method": "sgd"}}
    yield "/v1/datasets", packed(b"", b"{}\n", 60 * 10**6)
    yield "/v1/datasets", parquet(10**7, 3)
    order = json.dumps({"dataset": LINE, "optimizer": {"method": "sgd", "row_order": [0]}}).encode()
    yield "/v1/fit", order.replace(b"[0]", b"[%b0]" % (b"1," * (32 * MIB - 100)))
    yield "/v1/synthetic", {"rows": 2_500_000}
    yield "/v1/synthetic", {"rows": 2500, "features": 1999}


def some(chance, share=0.3, **choices):
    """Some of these fields, each with one of its values."""
    return {
        name: chance.choice(values) for name, values in choices.items() if chance.random() < share
    }


def any_synthetic(chance, cells):
    features = chance.choice([1, 1, 2, 3, 12, 100, 500, 1000, 1999])
    most = min(cells // (features + 1), 5 * 10**10 // features**2)
    rows = max(1, chance.choice([3, features + 2, most // 10_000, most // 100, most // 10, most]))
    shape = some(
        chance, noise=[0, 1e-12, 1e9], x_range=[[0, 1], [1e9, 1e9 + 1]], distribution=["uniform"]
    )
    ravine = some(chance, condition_number=[1e4, 1e12, 1e24]) if rows > features else {}
    return {"rows": rows, "features": features, "seed": chance.randrange(10**6)} | shape | ravine


def any_subject(chance):
    synthetic = any_synthetic(chance, 2 * 10**8)
    powers = min(2000, 2 * 10**8 // synthetic["rows"]) // synthetic["features"]
    model = some(
        chance,
        0.2,
        degree=[min(powers, 3) or 1, powers or 1],
        l2=[1e-12, 1e6],
        fit_intercept=[False],
    )
    model |= some(chance, 0.35, loss=["logistic", "poisson", "huber"]) | some(
        chance, 0.1, l1=[1e-9, 0.1]
    )
    if chance.random() < 0.1:
        levels = chance.choice([2, 500, 1990])
        records = [{"g": f"g{n % levels}", "y": n % 7} for n in range(3000)]
        return {"dataset": {"records": records, "target": "y", "features": ["g"]}}
    return {"dataset": {"synthetic": synthetic}, "model": model}


def any_optimizer(chance):
    method = chance.choice(list(METHODS))
    fields = some(
        chance,
        learning_rate=[1e-12, 0.01, 1e3],
        scaling=["none", "standardize", "whiten"],
        batch_size=[1, 7, 1000, 50_000, 10**7],
        shuffle=[False],
        average=[True],
        schedule=["cosine"],
        initial_parameters=["random"],
        stop=[{"gradient_norm": 0}, {"cost_change": 0}],
    ) | chance.choice(
        [
            {},
            {"max_steps": chance.choice([1, 10, 10**4, 10**12])},
            {"epochs": chance.choice([1, 1000])},
        ]
    )
    return {"method": method} | {
        name: value for name, value in fields.items() if name in METHODS[method].model_fields
    }


def any_runs(chance, count):
    optimizers = [any_optimizer(chance) for _ in range(chance.choice([1, count]))]
    if len(optimizers) < count:
        varied = chance.choice(
            sorted(
                {"seed", "batch_size", "label"}
                & METHODS[optimizers[0]["method"]].model_fields.keys()
            )
        )
        optimizers = [
            optimizers[0] | {varied: str(n) if varied == "label" else n + 1} for n in range(count)
        ]
    history = chance.choice([{}, {}, {"max_points": 10**7}, {"every": 1}])
    history |= some(chance, include=[list(get_args(Extra)), [chance.choice(get_args(Extra))]])
    runs = {"optimizers": optimizers} if count > 1 else {"optimizer": optimizers[0]}
    return (
        any_subject(chance)
        | runs
        | {"history": history}
        | some(chance, 0.2, validation_fraction=[0.01, 0.5])
    )


def any_plot(chance):
    kind = chance.choice(get_args(Kind))
    options = chance.choice(["", "width=3000&height=3000", "width=240&height=3000", "format=svg"])
    if kind == "batch_surface" or (kind in ("fit", "contour") and chance.random() < 0.4):
        options = "format=gif&" + chance.choice(
            ["frames=200&width=700", "frames=11&width=3000&height=3000"]
        )
    request = any_runs(chance, chance.choice([1, 8, 256]))
    if chance.random() < 0.7:  # Or the time would go before the drawing.
        request |= {
            "dataset": generated(chance.choice([30, 3000]), chance.choice([1, 2, 11])),
            "model": {},
        }
    return f"/v1/plots/{kind}?{options}", request


def any_landscape(chance):
    fields = some(
        chance,
        0.6,
        resolution=[1000],
        sample=[1, 10_000],
        rows=[[0] * 20_000],
        validation_fraction=[0.5],
    )
    return "/v1/landscape", any_subject(chance) | fields


def any_file(chance):
    width, size = chance.choice([1, 2, 30, 1999]), chance.choice([10**5, 10**7, 10**8])
    cell = chance.choice(["0", "", "a", '"a\nb"', "2024-01-31", "1.234,5", " " * 100, "$1"])
    names = [f"c{n}" for n in range(width)]
    varied = "".join(
        ";".join([cell] * (width - 1) + [str(n)]) + "\n" for n in range(1 + 3000 // width)
    )
    makers = [
        lambda: packed(";".join(names).encode() + b"\n", varied.encode(), size),
        lambda: packed(b"", json.dumps(dict.fromkeys(names, cell)).encode() + b"\n", size),
        lambda: packed(b"[", chance.choice([b"[],", b"[0],", b"[", b'{"a":{}},']), size),
        lambda: packed(b"a,b\n1,2\n", chance.choice([b"\n", b",", b'"', b" ", b"1"]), size),
        lambda: workbook(
            chance.choice([1, 1000]),
            chance.choice(["B2", "XFD2", "A1048576", "XFD1048576", "GR999999"]),
        ),
        lambda: parquet(
            max(1, size // 8 // width), width, chance.choice([0.0, True, "text", None])
        ),
        lambda: zeros(size // width, width),
    ]
    return "/v1/datasets", chance.choice(makers)()


MAKERS = [
    lambda chance: ("/v1/fit", any_runs(chance, 1)),
    lambda chance: ("/v1/fit", any_runs(chance, 1)),
    lambda chance: ("/v1/compare", any_runs(chance, chance.choice([8, 256]))),
    lambda chance: ("/v1/compare", any_runs(chance, 256)),
    lambda chance: ("/v1/analyze", any_subject(chance)),
    lambda chance: ("/v1/synthetic", any_synthetic(chance, 5 * 10**6)),
    any_landscape,
    any_plot,
    any_plot,
    any_file,
]


class Watch:
    """With `busy_machine`, a wait counts only as long as the server computed during it."""

    def __init__(self, server, options):
        self.client, self.process, self.options = (
            server.client,
            psutil.Process(server.process.pid),
            options,
        )

    def cpu(self):
        return sum(self.process.cpu_times()[:4])

    def memory(self):
        total = 0
        for process in [self.process, *self.process.children()]:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total

    def timed(self, work):
        began, used = time.monotonic(), self.cpu()
        result = work()
        seconds = time.monotonic() - began
        return min(seconds, self.cpu() - used) if self.options.busy_machine else seconds, result

    def post(self, path, body):
        with connect(self.client.base_url.port) as client:
            headers = {"content-type": "application/json", "accept-encoding": "identity"}
            with client.stream("POST", path, content=body, headers=headers) as response:
                start = [chunk[:8000] for chunk in response.iter_raw()][:1]
            if "location" in response.headers:
                client.delete(response.headers["location"])
        return response.status_code, {} if response.is_success else json.loads(start[0])

    def lingering(self, path, body, after):
        """How long the server goes on computing once the client has left."""

        def until_idle():
            used = -1.0
            while (now := self.cpu()) > used + 0.015:
                used = now
                time.sleep(0.2)

        with raw_post(self.client, body, path=path):
            time.sleep(after)
        return self.timed(until_idle)[0]

    def attempt(self, path, body, chance):
        """What happened, and the bounds that it broke."""
        idle = peak = self.memory()
        slowest = lingered = 0.0
        with ThreadPoolExecutor(1) as pool:
            sent = pool.submit(self.timed, lambda: self.post(path, body))
            while not sent.done():
                slowest = max(
                    slowest, self.timed(lambda: self.client.get("/healthz").raise_for_status())[0]
                )
                peak = max(peak, self.memory())
                time.sleep(0.03)
        seconds, (status, problem) = sent.result()
        if seconds > STOP_SECONDS:
            lingered = self.lingering(
                path, body, chance.uniform(0.05, min(seconds - STOP_SECONDS, 3))
            )
        broken = {
            "time": seconds > 2 * self.options.time_limit,
            "memory": peak - idle > self.options.budget * MIB,
            "healthz": slowest > HEALTH_SECONDS,
            "lingers": lingered > STOP_SECONDS,
            "unclear": status not in (200, 201, 413, 422),
        }
        outcome = (
            f"{status} {problem.get('code', ''):14} {seconds:5.1f} s {(peak - idle) // MIB:5} MiB"
        )
        return f"{outcome}, /healthz {slowest:.2f} s, stops in {lingered:.1f} s", [
            *filter(broken.get, broken)
        ]


def cases(options):
    yield from (
        (f"known {number}", *case) for number, case in enumerate(known_cases()) if options.known
    )
    for seed in options.seeds or range(options.first, options.first + options.count):
        chance = random.Random(seed)
        yield f"seed {seed}", *chance.choice(MAKERS)(chance)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="generated requests")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, nargs="+", help="only these")
    parser.add_argument(
        "--known", action=argparse.BooleanOptionalAction, default=True, help="the fixed cases"
    )
    parser.add_argument("--time-limit", type=float, default=10)
    parser.add_argument("--budget", type=int, default=4096, help="in MiB")
    parser.add_argument(
        "--busy-machine", action="store_true", help="judge by the server's CPU time"
    )
    options, tried, faults = parser.parse_args(), 0, 0
    settings = {
        "time_limit": options.time_limit,
        "memory_budget_bytes": options.budget * MIB,
        "embedded_worker": False,
    }
    with tempfile.TemporaryDirectory() as folder, in_process(data_dir=folder, **settings) as server:
        watch = Watch(server, options)
        watch.process.rlimit(psutil.RLIMIT_AS, (CAP, CAP))
        watch.post(
            "/v1/plots/fit", json.dumps({"dataset": LINE})
        )  # Loading a library is not a request's work.
        watch.post("/v1/datasets", b"x,y\n1,2\n")
        for name, path, request in cases(options):
            body = request if isinstance(request, bytes) else json.dumps(request).encode()
            outcome, broken = watch.attempt(path, body, random.Random(name))
            tried, faults = tried + 1, faults + bool(broken)
            print(f"{name:10} {path.partition('?')[0]:24} {outcome}", flush=True)
            if broken:
                print(f"  BROKE {', '.join(broken)}: {path} {body[:600]!r}", flush=True)
    print(f"{tried} tried, and {faults} broke a bound.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())

"""No span that the first Collector acknowledged is missing at the end, whatever broke on the way."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.programs import Hop, Replicas, Stack, chosen, until
from pipeline.traffic import Backend, agent_run, request, send

pytestmark = pytest.mark.slow

REQUESTS, RUNS_A_REQUEST, TURNS = 250, 10, 40  # 202,500 spans.


@pytest.fixture(scope="module")
def load():
    """Requests, and the ids of their spans. Each holds the end of some runs and the start of the next."""
    bodies, ids, rest = [], set(), []
    for index in range(REQUESTS):
        runs = [agent_run(1 + index * RUNS_A_REQUEST + run, TURNS) for run in range(RUNS_A_REQUEST)]
        bodies.append(request(rest + [span for run in runs for span in run[:TURNS]]))
        rest = [span for run in runs for span in run[TURNS:]]
        ids.update(span.span_id for run in runs for span in run)
    return [*bodies, request(rest)], ids


def midway(url, bodies, backend, fault):
    """Strikes while spans are in flight. The last third is sent only after `fault` has begun."""
    first, last = len(bodies) // 3, 2 * len(bodies) // 3
    for body in bodies[:first]:
        send(url, body)
    assert until(lambda: backend.spans)
    with ThreadPoolExecutor(1) as pool:
        for body in bodies[first:last]:
            send(url, body)
        struck = pool.submit(fault)
        for body in bodies[last:]:
            send(url, body)
        struck.result()


def restart(program):
    program.kill()
    time.sleep(1)
    program.start()


def steadyspan_killed(stack, backend, bodies):
    hop = Hop(stack, backend.endpoint)
    midway(hop.url, bodies, backend, lambda: restart(hop.gateway))


def collector_killed(stack, backend, bodies):
    hop = Hop(stack, backend.endpoint, compression="gzip")  # That has a gRPC client of its own.
    midway(hop.url, bodies, backend, lambda: restart(hop.collector))


def backend_down_for_30_seconds(stack, backend, bodies, direct=False):
    def outage():
        backend.stop()
        time.sleep(30)
        backend.start()

    midway(Hop(stack, backend.endpoint, direct=direct).url, bodies, backend, outage)


def backend_slow(stack, backend, bodies, direct=False):
    def stall():
        backend.delay = 35  # Longer than any sender on the way waits.
        time.sleep(5)
        backend.delay = 0.5

    backend.delay = 0.5
    midway(Hop(stack, backend.endpoint, direct=direct).url, bodies, backend, stall)


def backend_down_with_no_queue_before_it(stack, backend, bodies):
    backend_down_for_30_seconds(stack, backend, bodies, direct=True)


def backend_slow_with_no_queue_before_it(stack, backend, bodies):
    backend_slow(stack, backend, bodies, direct=True)


def replica_lost_for_good(stack, backend, bodies):
    replicas = Replicas(stack, backend.endpoint)

    def lose():
        backend.stop()  # So the replica dies with spans that it could not deliver.
        time.sleep(3)
        replicas.hops[0].gateway.kill()
        replicas.hops[0].collector.kill()
        backend.start()

    midway(replicas.url, bodies, backend, lose)


FAULTS = [
    replica_lost_for_good,
    backend_slow_with_no_queue_before_it,
    backend_slow,
    backend_down_with_no_queue_before_it,
    backend_down_for_30_seconds,
    steadyspan_killed,
    collector_killed,
]


@pytest.fixture(scope="module")
def outcomes(request, load, tmp_path_factory):
    """What the backend got after each fault. They mostly wait, so they run side by side."""
    bodies, ids = load

    def attempt(fault, folder):
        with Stack(folder) as stack, Backend() as backend:
            fault(stack, backend, bodies)
            until(lambda: len(backend.spans) >= len(ids))
            return backend.spans

    with ThreadPoolExecutor(len(FAULTS)) as pool:
        yield {
            fault: pool.submit(attempt, fault, tmp_path_factory.mktemp(fault.__name__))
            for fault in chosen(request, "fault")
        }


@pytest.mark.parametrize("fault", FAULTS)
def test_no_acknowledged_span_is_lost(fault, outcomes, load):
    received, (_, ids) = outcomes[fault].result(), load
    assert len(ids) >= 200_000
    assert len(ids - received.keys()) == 0


def test_failover_skips_steadyspan_while_it_is_down_and_comes_back(tmp_path):
    with Stack(tmp_path) as stack, Backend() as backend:
        hop = Hop(stack, backend.endpoint, failover=True)
        numbers = iter(range(1, 10_000))

        def judged():
            spans = agent_run(next(numbers), 3)
            send(hop.url, request(spans))
            assert until(lambda: all(span.span_id in backend.spans for span in spans))
            return backend.spans[spans[-1].span_id]

        assert until(judged)
        hop.gateway.kill()
        assert not judged()
        hop.gateway.start()
        assert until(judged)

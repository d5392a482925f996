"""More tasks for the application of examples/celery. The argument says which side to be: worker or client."""
import sys
import time

from tasks import add, app

app.conf.update(worker_prefetch_multiplier=1, worker_send_task_events=True)


@app.task(name="clock")
def clock():
    return time.time()


@app.task(name="flaky", bind=True)
def flaky(self):
    if self.request.retries < 2:
        raise self.retry(countdown=0.1)
    return self.request.retries


if sys.argv[1] == "worker":
    app.worker_main(["worker", "--concurrency=1", "--loglevel=INFO"])
else:
    # The worker holds these unacknowledged, so the rest arrive only if basic.qos resizes its consumer.
    for _ in range(3):
        clock.apply_async(countdown=3600)
    sums = [add.delay(n, n) for n in range(20)]
    assert [each.get() for each in sums] == [2 * n for n in range(20)]
    start = time.time()
    assert clock.apply_async(countdown=1).get() >= start + 1
    assert flaky.delay().get() == 2
    assert len(app.control.ping(timeout=60, limit=1)) == 1
    app.control.shutdown()
    print("ok")

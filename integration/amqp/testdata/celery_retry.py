"""Needs Celery 5.5. AMQP_URL names the broker."""
import os

from celery import Celery

app = Celery("shop", broker=os.environ["AMQP_URL"])
app.conf.update(task_default_queue="invoices", task_default_queue_type="quorum", task_default_exchange_type="topic",
                broker_transport_options={"confirm_publish": True})


@app.task(name="bill", bind=True, max_retries=3)
def bill(self):
    print(f"attempt {self.request.retries + 1}")
    if self.request.retries < 3:
        raise self.retry(countdown=3)  # the shortest that takes two delay queues

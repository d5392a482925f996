"""In this folder, start a worker with `python3 -m celery -A tasks worker`, then run `python3 tasks.py`."""

from celery import Celery

app = Celery("tasks", broker="amqp://guest:guest@127.0.0.1:5672/", backend="rpc://")
app.conf.broker_transport_options = {"confirm_publish": True}  # delay() returns once the task is on disk
app.conf.task_acks_late = True  # the task of a worker that is lost goes to another


@app.task
def add(x, y):
    return x + y


if __name__ == "__main__":
    print(add.delay(2, 3).get())

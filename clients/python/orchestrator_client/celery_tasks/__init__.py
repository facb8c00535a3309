"""Celery tasks under `requires_approval`. Imported only where Celery already is.

The worker that receives a task parks its message on the server and drops it. Once the request has ended, a thread in
some worker fetches the message and sends it again, and the worker that receives it then claims it from the server.
"""

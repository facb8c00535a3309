"""The `celery_task` steps that may never get an answer, for `doctor` and the run's page."""

from dataclasses import dataclass
from datetime import datetime

from orchestrator.definition.model.nodes import CeleryTaskConfig
from orchestrator.engine import views
from orchestrator.engine.engine import Engine
from orchestrator.store.lists import listings
from orchestrator.store.runs import sent_tasks

_MOST = 5


@dataclass(frozen=True)
class OverdueTask:
    run_id: str
    label: str
    task: str
    queue: str
    sent_at: datetime


def oldest(engine: Engine, run_id: str | None = None) -> list[OverdueTask]:
    """Of one run, which the caller must be allowed to see, or of all."""
    now, tasks = engine.now(), []
    with engine.database.connect() as connection:
        for each_run, work in sent_tasks.overdue(connection, now, _MOST, run_id):
            for run in listings.runs_by_id(connection, [each_run]).values():
                graph = engine.graph(connection, run.workflow_id, run.version)
                config = graph.work_config(work.node_id)
                assert isinstance(config, CeleryTaskConfig) and work.queued_at is not None
                sent_at = views.moment(work.queued_at)
                tasks.append(OverdueTask(run.id, graph.label(work.node_id), config.task, config.queue, sent_at))
    return tasks

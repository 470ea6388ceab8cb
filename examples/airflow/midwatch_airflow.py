"""Reports Airflow's failures and successes to midwatch. Copy this file beside your DAGs.

    DAG(..., default_args={"on_failure_callback": task_failed}, on_success_callback=dag_succeeded)

The pipeline's id is the DAG's. A DAG's or task's params={"midwatch": {...}} adds or replaces
pipeline_id, commit, target, vars, select, exclude or, for a task that builds one model, node.
"""

import json
import logging
import os
import time
import urllib.error
import urllib.request
import uuid

log = logging.getLogger(__name__)


def task_failed(context):
    error = f"Task {context['ti'].task_id} failed: {context.get('exception') or 'no reason given'}"
    post({**run_params(context), "error": error[:4000]})


def dag_succeeded(context):
    # Airflow fills this context from one of the tasks, but the whole DAG passed, not only that task's node.
    post({**run_params(context), "node": None, "status": "succeeded"})


def run_params(context):
    return {"pipeline_id": context["dag"].dag_id, **(context.get("params") or {}).get("midwatch", {})}


def post(params):
    """Never raises: a failed report must not fail the pipeline."""
    try:
        request = urllib.request.Request(
            os.environ["MIDWATCH_URL"].rstrip("/") + "/v1/workflows/fix-broken-pipeline/runs",
            data=json.dumps({name: value for name, value in params.items() if value is not None}).encode(),
            headers={
                "Authorization": "Bearer " + os.environ.get("MIDWATCH_TOKEN", "").strip(),
                "Content-Type": "application/json",
                "Idempotency-Key": str(uuid.uuid4()),  # The retries below count once.
            },
        )
    except (KeyError, ValueError):
        return log.error("Set MIDWATCH_URL to the address of `midwatch serve`.")
    for pause in (0, 1, 4):
        time.sleep(pause)
        try:
            return urllib.request.urlopen(request, timeout=5).close()
        except urllib.error.HTTPError as error:
            log.error("midwatch returned %s: %s", error.code, error.read(1000))
            if error.code < 500:
                return
        except Exception as error:
            log.error("midwatch did not respond: %s", error)

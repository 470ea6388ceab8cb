"""Reports Dagster's failed and successful runs to midwatch. Copy this file beside your definitions.

    Definitions(..., sensors=midwatch_sensors())

The pipeline's id is the job's name. The tags midwatch/pipeline_id, midwatch/commit and
midwatch/target on a job or run add to that, or replace it.
"""

import json
import logging
import os
import time
import urllib.error
import urllib.request
import uuid

log = logging.getLogger(__name__)


def midwatch_sensors(**options):
    """The options go to both sensors, such as monitor_all_code_locations=True."""
    from dagster import DagsterRunStatus, DefaultSensorStatus, run_failure_sensor, run_status_sensor

    options = {"default_status": DefaultSensorStatus.RUNNING, **options}
    return [
        run_failure_sensor(name="midwatch_failure", **options)(run_failed),
        run_status_sensor(DagsterRunStatus.SUCCESS, name="midwatch_success", **options)(run_succeeded),
    ]


def run_failed(context):
    steps = sorted(describe(event) for event in context.get_step_failure_events())
    error = "\n".join(steps) or context.failure_event.message or ""
    post({**run_params(context.dagster_run), "error": error[:4000]})


def run_succeeded(context):
    run = context.dagster_run
    # A part of a job can pass while the rest is still broken.
    if not (run.asset_selection or run.op_selection):
        post({**run_params(run), "status": "succeeded"})


def describe(event):
    error = event.event_specific_data.error
    while error and error.cause:  # The outer errors say only that a step failed.
        error = error.cause
    return f"Step {event.step_key} failed: {error.message.strip() if error else 'no reason given'}"


def run_params(run):
    tags = {name: run.tags.get(f"midwatch/{name}") for name in ("pipeline_id", "commit", "target")}
    return {**tags, "pipeline_id": tags["pipeline_id"] or run.job_name}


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

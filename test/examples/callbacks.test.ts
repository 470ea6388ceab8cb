import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test, vi } from 'vitest';
import { packageRoot } from '../../lib/util/paths.js';
import { startApi } from '../support/http.js';

function python(scheduler: string, env: NodeJS.ProcessEnv, script: string) {
  const imports = `from types import SimpleNamespace as Obj\nfrom midwatch_${scheduler} import *\n`;
  const cwd = join(packageRoot, 'examples', scheduler);
  return promisify(execFile)('python3', ['-B', '-c', imports + script], {
    cwd,
    env: { PATH: process.env.PATH, ...env },
  });
}

const CALLS = {
  airflow: `
context = {"dag": Obj(dag_id="night"), "ti": Obj(task_id="load"), "params": {"midwatch": {"target": "prod"}}}
task_failed({**context, "exception": ValueError("no café")})
dag_succeeded(context)`,
  dagster: `
run = Obj(job_name="night", tags={"midwatch/target": "prod"}, asset_selection=None, op_selection=None)
error = Obj(message="Error occurred", cause=Obj(message="no café\\n", cause=None))
step = Obj(step_key="load", event_specific_data=Obj(error=error))
run_failed(Obj(dagster_run=run, get_step_failure_events=lambda: [step]))
run_succeeded(Obj(dagster_run=run))
run.op_selection = ["load"]
run_succeeded(Obj(dagster_run=run))`,
};

test.each(Object.entries(CALLS))(
  '%s reports a failure, through an outage, and a success',
  async (name, script) => {
    const api = await startApi();
    vi.spyOn(api.dispatcherApi, 'accept').mockRejectedValueOnce(new Error('restarting'));
    await python(name, api.env, script);
    expect(api.dispatcherApi.triggers).toMatchObject([
      {
        pipeline_id: 'night',
        failures: [],
        error: expect.stringContaining('load failed: no café'),
        invocation: { target: 'prod' },
      },
      { pipeline_id: 'night', status: 'succeeded', passed: undefined },
    ]);
  },
);

test.each(Object.entries(CALLS))('%s logs a wrong setting, and does not raise', async (name, script) => {
  const api = await startApi();
  expect((await python(name, { ...api.env, MIDWATCH_TOKEN: 'wrong' }, script)).stderr).toContain('401');
  expect((await python(name, {}, script)).stderr).toContain('MIDWATCH_URL');
});

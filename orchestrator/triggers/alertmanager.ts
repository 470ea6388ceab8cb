import { z } from 'zod';
import { parseJsonBody, validateInput } from '../http/body.js';
import { parseTime, type TriggerPayload, type TriggerSource } from './source.js';

const texts = z.record(z.string(), z.string());
const alertSchema = z.object({
  status: z.enum(['firing', 'resolved']),
  labels: texts,
  annotations: texts.nullish(),
  startsAt: z.string().optional(),
  endsAt: z.string().optional(),
  fingerprint: z.string().optional(),
});
const schema = z.object({ alerts: z.array(alertSchema) });

export const alertmanager: TriggerSource = {
  name: 'alertmanager',
  paths: ['/v1/triggers/alertmanager'],
  summary: "Receive Alertmanager's webhook",
  description:
    'The pipeline is the first of the labels `pipeline_id`, `pipeline`, `dag_id` and `alertname`. A resolved alert is a success.',
  schema,
  read(body) {
    // Resolved first: they must not close an incident that another alert still reports.
    const readings = validateInput(schema, parseJsonBody(body)).alerts.map(parseAlert);
    const firing = readings.filter(({ status }) => status === 'failed');
    const failing = new Set(firing.map(({ pipeline_id }) => pipeline_id));
    const resolved = readings.filter(
      ({ status, passed, pipeline_id }) => status === 'succeeded' && (passed || !failing.has(pipeline_id)),
    );
    return [...resolved, ...firing];
  },
};

function parseAlert(alert: z.output<typeof alertSchema>): TriggerPayload {
  const { status, labels, annotations, startsAt, endsAt, fingerprint } = alert;
  // Not the label `node`, which by convention is a machine.
  const { alertname, midwatch_node: node, commit, dbt_target: target } = labels;
  const reading = {
    // Alertmanager drops a rejected alert, so one with no pipeline is stored under its own name.
    pipeline_id: labels.pipeline_id || labels.pipeline || labels.dag_id || alertname,
    key: startsAt && JSON.stringify([fingerprint || labels, startsAt, status]),
    invocation: { commit, target },
    failures: [],
  };
  if (status === 'resolved') {
    return { ...reading, status: 'succeeded', at: parseTime(endsAt), passed: node ? [node] : undefined };
  }
  const error = [alertname, annotations?.summary, annotations?.description].filter(Boolean).join(': ');
  const failure = node ? { failures: [{ node, error }] } : { error };
  return { ...reading, status: 'failed', at: parseTime(startsAt), ...failure };
}

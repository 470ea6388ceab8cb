import { isAtLeast } from '../../lib/contracts/proof.js';
import { runPageUrl } from '../../lib/contracts/run-spec.js';
import type { Incident } from './incident.js';
import { type IncidentNotice, noticeReportSchema } from './notice.js';
import type { Run } from './run.js';

export function buildNotice(incident: Incident, run: Run): IncidentNotice {
  const { id, audience, pipeline_id, failure, alerts, run_id, closed, pull_request, updates } = incident;
  const report = run.state === 'ended' ? run.report : undefined;
  const findings = (report?.proof?.findings ?? []).toSorted(
    (a, b) => Number(isAtLeast(b.verdict, a.verdict)) - Number(isAtLeast(a.verdict, b.verdict)),
  );
  return {
    kind: 'incident',
    id,
    audience,
    pipeline_id,
    node: report?.symptom?.node ?? failure.node,
    error: failure.error ?? report?.symptom?.error,
    count: alerts,
    run_id,
    url: runPageUrl(run_id, run.request),
    waiting: run.state === 'queued' ? run.waiting : undefined,
    report: report && noticeReportSchema.parse(report),
    findings: findings.map(({ message }) => message),
    severity: report?.proof?.severity,
    affected: report?.proof?.consumers?.filter(({ impact }) => impact === 'broken' || impact === 'distorted'),
    closed,
    pull_request,
    updates,
  };
}

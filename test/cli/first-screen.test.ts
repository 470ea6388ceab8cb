import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { pullRequestBody } from '../../agent-image/publish/body.js';
import { reportMarkdown } from '../../cli/action/report.js';
import { printProof } from '../../cli/shared/print-proof.js';
import { printRun } from '../../cli/shared/print-run.js';
import { EXPOSURE_STATES } from '../../lib/contracts/exposures.js';
import type { Proof } from '../../lib/contracts/proof.js';
import { outcomeSchema } from '../../lib/contracts/run-report.js';
import { summariseNotice } from '../../orchestrator/notify/wording.js';
import type { Incident } from '../../orchestrator/store/incident.js';
import { buildNotice } from '../../orchestrator/store/incident-notice.js';
import type { Notice } from '../../orchestrator/store/notice.js';
import type { EndedRun } from '../../orchestrator/store/run.js';
import { anyDiagnosis, anyName, anyProof, anyText, openText, wordsIn } from '../support/reports.js';
import { REQUEST } from '../support/runs.js';

const SEEDED = { seed: 150, numRuns: 100 };
const spent = { turns: 3, cost_usd: 0.5 };
const at = '2030-01-01T00:00:00Z';

const anyRun = fc
  .tuple(anyDiagnosis, fc.option(anyProof, { nil: undefined }), fc.constantFrom(...outcomeSchema.options))
  .map(([diagnosis, proof, outcome]): EndedRun => {
    const report = { ...diagnosis, outcome, proof, verdict: proof?.verdict, branch: 'midwatch/r1' };
    return { id: 'r1', state: 'ended', request: REQUEST, created_at: at, ended_at: at, spent, report };
  });

function expectFirstScreen(text: string, proof: Proof): void {
  expect(wordsIn(text)).toBeLessThanOrEqual(150);
  expect(text).toMatch(/Data\W+\w[^]*Tests\W+\w[^]*What to do[^]*merge/i);
  if (proof.findings.some(({ verdict }) => verdict !== 'pass')) expect(text).toMatch(/Why\W+some/);
  if (proof.unchecked.length > 0) expect(text).toMatch(/Not checked\W+\w/);
  if (proof.rollback.length > 0 && proof.verdict !== 'block') expect(text).toContain('Before merging');
}

function printed(print: () => void): string {
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  print();
  const text = log.mock.calls.join('\n');
  log.mockRestore();
  return text;
}

test('any pull request has its verdict, cause, data, tests and advice in 150 words', () => {
  const property = fc.property(anyDiagnosis, anyProof, fc.nat(120), (diagnosis, proof, lines) => {
    const diff = '+select 1\n'.repeat(lines + 1);
    const body = pullRequestBody({
      diagnosis,
      proof,
      diff,
      spent,
      runId: 'r1',
      base_commit: 'a',
      caveats: [],
      seconds: 1,
    });
    expectFirstScreen(openText(body), proof);
    expect(openText(body)).toMatch(/^## [^]*> \*\*(Root cause|Reason), by .*:\*\* some/);
    expect(body).toContain(diff);
  });
  fc.assert(property, SEEDED);
});

test("so has any check, in the Action's comment and in a terminal", () => {
  const property = fc.property(anyProof, fc.array(anyText), fc.array(anyName), (proof, notes, owners) => {
    const needs = owners.map((owner) => ({ owner, isDefault: false, ids: [1], uncounted: [] }));
    const report = { proof, notes, needs, base: 'a', head: 'b', digest: 'c', runUrl: 'u' };
    expectFirstScreen(openText(reportMarkdown(report, 64_000)), proof);
    expectFirstScreen(
      printed(() => printProof(proof)),
      proof,
    );
  });
  fc.assert(property, SEEDED);
});

test('any run is summed up in 150 words in a terminal', () => {
  const property = fc.property(anyRun, (run) => {
    const text = printed(() => printRun(run));
    expect(wordsIn(text)).toBeLessThanOrEqual(150);
    expect(text).toContain('midwatch runs show r1 --full');
  });
  fc.assert(property, SEEDED);
});

test('any first message has at most 150 words, and an incident starts with its dashboards', () => {
  const anyExposure = fc.record({
    name: anyName,
    owner: anyName,
    state: fc.constantFrom(...EXPOSURE_STATES),
  });
  const property = fc.property(anyRun, fc.array(anyExposure), anyText, (run, exposures, text) => {
    const common = { id: 'i1', audience: {}, pipeline_id: text, run_id: 'r1' };
    const incident = { ...common, failure: { error: text }, alerts: 2, exposures } as Incident;
    const notices: Notice[] = [
      buildNotice(incident, { ...run, report: { ...run.report, command: text } }),
      buildNotice(incident, { ...run, state: 'queued', waiting: text }),
      { ...common, kind: 'alert', title: text, text },
      {
        ...common,
        kind: 'approval',
        root_cause: text,
        patch: text,
        next: text,
        needs_feedback: true,
        approvers: [text],
        expires_at: at,
      },
      {
        ...common,
        kind: 'scan',
        findings: [],
        new_count: 3,
        unparsed_count: 1,
        problem: { text, next_step: text },
      },
    ];
    for (const notice of notices) {
      const { title, parts, footer } = summariseNotice(notice);
      expect(
        wordsIn([title, ...parts.map((part) => `${part.label} ${part.text}`), footer].join(' ')),
      ).toBeLessThanOrEqual(150);
      if (notice.kind === 'incident') expect(parts[0]?.label).toBe('Dashboards');
    }
  });
  fc.assert(property, SEEDED);
});

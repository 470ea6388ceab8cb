import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { createContext, Script } from 'node:vm';
import { codeTokens } from '../../sql/tokens.js';
import { textAt } from './edits.js';
import type { ModelStats, ProjectFiles, SmellFinding, SmellReport } from './findings.js';
import { readDbtProject } from './project/dbt.js';
import { readFolderProject } from './project/folder.js';
import type { Inlined, Model, ScannedProject } from './project/project.js';
import type { Hit, RuleContext } from './rule.js';
import { RULES } from './rules/index.js';
import { parseSuppressions } from './suppression.js';
import { describeParseError, lineAt } from './syntax/parse.js';
import { overlaps } from './syntax/tree.js';
import { walkBodies } from './syntax/walk.js';

const MAX_SECONDS = 10;
const runWork = new Script('work()');
const vmContext = createContext();

export const UNKNOWN_RULE = {
  name: 'unknown-rule',
  summary: 'A suppression names an unknown rule, so it has no effect.',
};

type NamedRule = { file: string; rule: string; line?: number };

/** Static analysis: nothing in the project is run. */
export function findSmells(source: ProjectFiles, facts: ModelStats = {}): SmellReport {
  const isDbt = source.files.has(posix.join(source.path, 'dbt_project.yml'));
  const project = isDbt ? readDbtProject(source) : readFolderProject(source);
  const result: SmellReport = { findings: [], analysed: 0, unparsed: [...project.errors], suppressed: 0 };
  const named: NamedRule[] = [...project.ignores];
  const comments = new Map(
    [...source.files]
      .filter(([file]) => /\.sql$/i.test(file))
      .map(([file, text]) => [file, parseSuppressions(text)]),
  );
  for (const [file, own] of comments) named.push(...own.map((comment) => ({ ...comment, file })));
  const everywhere = [...comments.values()].flat().filter(({ isForProject }) => isForProject);
  for (const each of project.files) {
    const { file, ignored } = each;
    const text = source.files.get(file) ?? '';
    try {
      const all = withTimeout(() => {
        const models = each.read();
        return typeof models === 'string' ? models : runRules(models, project, facts);
      });
      if (typeof all === 'string') {
        result.unparsed.push({ file, reason: all });
        continue;
      }
      const covering = [...everywhere, ...(comments.get(file) ?? [])];
      const kept = all.filter(
        ({ rule, line }) =>
          !ignored.includes(rule) &&
          !covering.some((comment) => comment.rule === rule && (comment.covers ?? line) === line),
      );
      result.findings.push(...dropOverlappingRewrites(kept).toSorted((a, b) => a.line - b.line));
      result.suppressed += all.length - kept.length;
      result.analysed++;
    } catch (error) {
      result.unparsed.push({ file, reason: describeParseError(error, text) });
    }
  }
  const unknown = named
    .filter(({ rule }) => !RULES.some(({ name }) => name === rule))
    .map((each) => unknownRule(each, source));
  result.findings.push(...new Map(unknown.map((finding) => [finding.id, finding])).values());
  return result;
}

/** Some rules are quadratic in joins or columns. `vm` is used only to interrupt synchronous work, not to isolate it. */
function withTimeout<T>(work: () => T): T | string {
  try {
    return runWork.runInContext(Object.assign(vmContext, { work }), { timeout: MAX_SECONDS * 1000 }) as T;
  } catch (error) {
    if ((error as { code?: string }).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    return `it took more than ${MAX_SECONDS} seconds`;
  }
}

function runRules(models: Model[], project: ScannedProject, facts: ModelStats): SmellFinding[] {
  const seen = new Map<string, number>();
  return models.flatMap((model) => {
    const bodies = walkBodies(model.query);
    const selects = bodies.filter((body) => body.kind === 'select');
    const context = { model, project, facts, bodies, selects };
    return RULES.flatMap((rule) =>
      [...rule.find(context)]
        .toSorted((a, b) => a.at.start - b.at.start)
        .map((hit) => {
          const code = hash(rule.name, model.file, ...normaliseTokens(textAt(model, hit.about ?? hit.at)));
          // The same code may be in a file twice.
          seen.set(code, (seen.get(code) ?? 0) + 1);
          return buildFinding(hit, hash(code, String(seen.get(code))), rule.name, context);
        }),
    );
  });
}

/** Feeds the finding's stored id: a change here would report every finding as new. */
function normaliseTokens(sql: string): string[] {
  return codeTokens(sql, 'duckdb').flatMap(({ kind, text }) => {
    if (kind === 'number' && text.startsWith('.')) return ['.', text.slice(1)];
    if (kind === 'jinja') return text.replace(/\s+/g, '');
    return kind === 'word' ? text.toLowerCase() : text.replaceAll('\r\n', '\n');
  });
}

function hash(...parts: string[]): string {
  return createHash('sha256').update(parts.join('\0')).digest('hex').slice(0, 16);
}

function buildFinding(hit: Hit, id: string, rule: string, { model, project }: RuleContext): SmellFinding {
  const { file, text, relation } = model;
  const { reason, remedy, keepsRows, splices, guard } = hit;
  const line = lineAt(text, hit.at.start);
  const finding = { id, rule, model: relation.name, file, line, reason, remedy, keepsRows };
  if (model.inlined) return pointAtMacroCall(finding, hit, model.inlined, project.texts.get(file) ?? '');
  if (!splices) return finding;
  if (!guard) return { ...finding, rewrite: { splices } };
  const name = `assert_${relation.name}_${rule}_${id.slice(0, 6)}`.replace(/\W+/g, '_');
  const sql = `-- ${guard.comment}.\n${guard.sql}\n`.replaceAll('\n', text.includes('\r\n') ? '\r\n' : '\n');
  const testFile = posix.join(project.testFolder, `${name}.sql`);
  return { ...finding, rewrite: { splices, guard: { file: testFile, sql } } };
}

/** Points at the call. There is no rewrite, since other models share the macro. */
function pointAtMacroCall(finding: SmellFinding, { at }: Hit, inlined: Inlined, text: string): SmellFinding {
  const { macro, start, end, length } = inlined;
  if (at.start < start) return finding;
  if (at.start >= end) return { ...finding, line: lineAt(text, at.start - end + start + length) };
  return { ...finding, line: lineAt(text, start), reason: `In the macro \`${macro}\`: ${finding.reason}` };
}

/** A rewrite that overlaps an earlier one is dropped until a later scan. */
function dropOverlappingRewrites(findings: SmellFinding[]): SmellFinding[] {
  const taken: { start: number; end: number }[] = [];
  return findings.map((finding) => {
    const { rewrite, ...advice } = finding;
    if (rewrite?.splices.some((one) => taken.some((other) => overlaps(one, other)))) return advice;
    taken.push(...(rewrite?.splices ?? []));
    return finding;
  });
}

function unknownRule({ file, rule, line }: NamedRule, source: ProjectFiles): SmellFinding {
  const text = source.files.get(file) ?? '';
  return {
    id: hash(UNKNOWN_RULE.name, file, rule),
    rule: UNKNOWN_RULE.name,
    model: posix.parse(file).name,
    file,
    line: line ?? lineAt(text, Math.max(text.indexOf(rule), 0)),
    reason: rule ? `There is no rule \`${rule}\` to ignore.` : 'This comment names no rule to ignore.',
    remedy: `Name one of: ${RULES.map(({ name }) => name).join(', ')}.`,
    keepsRows: 'never',
  };
}

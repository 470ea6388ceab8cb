// The keys of dbt_project.yml. One that midwatch does not know is not checked.
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Node } from '../../pipelines/graph.js';
import { words } from '../../sql/tokens.js';
import { isSameSql } from '../code-changes.js';
import { type Fact, uncheckedFact } from '../evidence.js';
import { type Change, unseenFact } from './change.js';

/** dbt resolves these into the nodes, which are compared. */
const RESOLVED =
  words(`name models seeds snapshots tests data_tests unit_tests sources exposures analyses metrics
  semantic-models saved-queries functions on-run-start on-run-end model-paths seed-paths snapshot-paths test-paths
  macro-paths analysis-paths function-paths`);
const NO_EFFECT = words(`version config-version clean-targets target-path log-path docs-paths asset-paths
  flags.send_anonymous_usage_stats flags.use_colors flags.printer_width flags.partial_parse`);
const NO_VALUES = words('query-comment require-dbt-version dbt-cloud restrict-access');

const mappingSchema = z.record(z.string(), z.unknown()).catch({});

export function findChangedKeys(before: unknown, after: unknown): string[] {
  const [was, now] = [mappingSchema.parse(before), mappingSchema.parse(after)];
  return [...new Set([...Object.keys(was), ...Object.keys(now)])].filter(
    (key) => !isDeepStrictEqual(was[key], now[key]),
  );
}

/** `before` and `after` are the file's parsed contents. */
export function projectFileFacts(
  change: Pick<Change, 'before' | 'after'>,
  path: string,
  before: unknown,
  after: unknown,
): Fact[] {
  const [was, now] = [mappingSchema.parse(before), mappingSchema.parse(after)];
  const keys = findChangedKeys(was, now).flatMap((key) =>
    key === 'flags' ? findChangedKeys(was.flags, now.flags).map((flag) => `flags.${flag}`) : key,
  );
  return keys.flatMap((key) => {
    if (key === 'vars') return variableFacts(change, was.vars, now.vars);
    if (RESOLVED.has(key) || NO_EFFECT.has(key)) return [];
    const message = `The change to ${key} in ${path} was not checked: a build in the sandbox does not show its effect.`;
    return (NO_VALUES.has(key) ? unseenFact : uncheckedFact)(message);
  });
}

/** A variable is measured if it alters every node that reads it, and nothing else reads it. */
function variableFacts(
  { before, after }: Pick<Change, 'before' | 'after'>,
  was: unknown,
  now: unknown,
): Fact[] {
  const [old, current] = [mappingSchema.parse(was), mappingSchema.parse(now)];
  // A mapping is a variable, or a package's variables.
  const names = findChangedKeys(old, current).flatMap((key) => [
    key,
    ...findChangedKeys(old[key], current[key]),
  ]);
  return [...new Set(names)].flatMap((name) => {
    const call = new RegExp(`\\bvar\\s*\\(\\s*['"]${name.replace(/\W/g, '.')}['"]`);
    const reads = (text = '') => call.test(text);
    // Code that the change adds or edits is judged by itself.
    const definitions = (before.definitions ?? []).filter(
      ({ code, kind }) => kind !== 'analysis' && reads(code),
    );
    const callers = new Set(definitions.flatMap((each) => each.callers));
    const isUnshown = (node: Node) => {
      const next = after.graph.get(node.id);
      if (!next || reads(node.hookCode)) return next !== undefined;
      const isReader =
        (node.kind === 'model' || node.kind === 'function') && (reads(node.template) || callers.has(node.id));
      return isReader && node.settings === next.settings && isSameSql(node, next);
    };
    const reader =
      before.graph.nodes.find(isUnshown) ??
      definitions.find((each) => each.file && (each.callers.length === 0 || each.isCalledByDbt));
    const message = `The variable ${name} changes, and ${reader?.name} reads it in code that this run did not measure, so that was not checked.`;
    return reader ? [uncheckedFact(message)] : [];
  });
}

// dbt code that no compared model runs: macros that nothing calls, disabled nodes, functions and unknown resources.
import type { Node } from '../../pipelines/graph.js';
import type { Definition } from '../../pipelines/pipeline.js';
import { codeTokens, is, toIdentifier } from '../../sql/tokens.js';
import { type Fact, uncheckedFact } from '../evidence.js';
import { formatNames } from '../rollback-steps.js';
import { type Change, findOldTables, mentions, normalizeCode, unseenFact } from './change.js';
import type { ObjectReport } from './objects.js';

const MAX_NAMED = 5;

/** A definition on each side of the change. One that is added or removed lacks a side. */
export interface Edit {
  before?: Definition;
  after?: Definition;
}

function findEdits({ before, after, files }: Pick<Change, 'before' | 'after' | 'files'>): Edit[] {
  const now = new Map(after.definitions?.map((each) => [each.id, each]));
  // Of a base that does not parse, only the text is known.
  const guess = (definition: Definition): Definition[] => {
    const file = files.find(({ path }) => path === definition.file);
    if (!file || file.before?.includes(definition.code)) return [definition];
    return file.before === undefined ? [] : [{ ...definition, code: '' }];
  };
  const was = new Map(
    (before.definitions ?? [...now.values()].flatMap(guess)).map((each) => [each.id, each]),
  );
  return [...new Set([...was.keys(), ...now.keys()])]
    .map((id) => ({ before: was.get(id), after: now.get(id) }))
    .filter(
      ({ before: a, after: b }) => a?.code !== b?.code && normalizeCode(a?.code) !== normalizeCode(b?.code),
    );
}

export function definitionFacts(change: Change, objects: ObjectReport): Fact[] {
  const groups = new Map<string, Verdict & { names: string[] }>();
  for (const edit of findEdits(change)) {
    const verdict = judgeEdit(change, edit);
    if (!verdict) continue;
    const key = JSON.stringify(verdict);
    const { name = '' } = edit.after ?? edit.before ?? {};
    groups.set(key, { ...verdict, names: [...(groups.get(key)?.names ?? []), name] });
  }
  const facts = [...groups.values()].map(({ what, why, altersValues, names }) => {
    const message = `The change ${what} ${formatNames(names, MAX_NAMED)}, which was not checked: ${why}.`;
    return (altersValues ? uncheckedFact : unseenFact)(message);
  });
  return [...facts, ...functionFacts(change, objects)];
}

interface Verdict {
  what: string;
  why: string;
  altersValues: boolean;
}

/** `undefined` when the edit is measured, or has no effect. */
function judgeEdit({ before, after, files }: Change, edit: Edit): Verdict | undefined {
  const definition = edit.after ?? edit.before;
  if (!definition || definition.kind === 'analysis') return undefined;
  const { kind, name, id, callers, isCalledByDbt } = definition;
  const verb = edit.before ? (edit.after ? 'edits' : 'removes') : 'adds';
  if (kind === 'disabled') {
    // One that the change enables or disables is a node on the other side.
    const isNode = [before, after].some(({ graph }) => graph.get(id.split(' ')[0] ?? ''));
    // What dbt lists as disabled also depends on how much it had to parse again.
    const isTouched = files.some(({ path }) => path === definition.file);
    if (verb !== 'edits' && (isNode || !isTouched)) return undefined;
    const why = 'it is disabled here, and other variables or targets may enable it';
    return { what: verb, why, altersValues: verb === 'edits' };
  }
  if (kind !== 'macro')
    return {
      what: `${verb} the ${kind}`,
      why: 'midwatch does not know this kind of resource',
      altersValues: true,
    };
  const what = `${verb} the macro`;
  if (isCalledByDbt)
    return {
      what,
      why: 'dbt itself may call it, as it does a materialization or a naming macro',
      altersValues: true,
    };
  const isInHook = [before, after].some(({ graph }) =>
    graph.nodes.some(({ hookCode }) => mentions(hookCode, name)),
  );
  if (callers.length > 0 || isInHook || verb === 'adds') return undefined;
  return {
    what,
    why: 'no built node calls it, and a job may run it as an operation',
    altersValues: verb === 'edits',
  };
}

/** dbt does not know of a call that is written without `function()`. */
function callsByName({ sql, template = '', grammar = 'duckdb' }: Node, { name }: Node): boolean {
  const text = sql ?? template;
  const tokens = mentions(text, name) ? codeTokens(text, grammar) : [];
  return tokens.some((token, at) => toIdentifier(token) === name.toLowerCase() && is(tokens[at + 1], '('));
}

/** A function is measured through the models that call it, where the sandbox creates it. */
function functionFacts(change: Change, { isListed, isSkipped }: ObjectReport): Fact[] {
  const { before, after, compared, builds } = change;
  const describe = ({ template, settings, macros }: Node) =>
    [normalizeCode(template), settings, macros].join();
  return before.graph.nodes
    .filter(({ kind }) => kind === 'function')
    .flatMap((old): Fact[] => {
      const node = after.graph.get(old.id);
      if (!node)
        return [
          {
            condition: 'removed_model',
            node: old,
            message: `The function ${old.name} is removed or disabled.`,
          },
        ];
      if (describe(old) === describe(node)) return [];
      const isBuilt =
        isListed('function') &&
        !isSkipped(node.name) &&
        builds?.candidate.build.results.get(node.id)?.status === 'pass';
      const callers = findOldTables(change, [
        node,
        ...after.graph.nodes.filter((each) => callsByName(each, node)),
      ]);
      if (isBuilt && callers.length > 0 && callers.every(({ id }) => compared.has(id))) return [];
      const why = isBuilt
        ? 'no model calls it, or one that does was not compared'
        : 'the sandbox did not create it';
      return [
        uncheckedFact(`The function ${node.name} changes, and its results were not checked: ${why}.`, node),
      ];
    });
}

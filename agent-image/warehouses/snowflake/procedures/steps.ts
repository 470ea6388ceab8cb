// A task that calls procedures becomes a chain of steps, one for each table that it fills. Each then has one query,
// which the playbooks and the proof can follow, and one place in one file, where a patch goes.
import type { Calls } from '../../../pipelines/graph.js';
import { replaceReads } from '../../../pipelines/inline.js';
import type { FolderStep } from '../../../pipelines/sql-folder/folder-graph.js';
import { readStatements, type Statement } from '../../../sql/statements/index.js';
import { is, splice } from '../../../sql/tokens.js';
import { normalize, type Script } from '../script.js';
import { type Definition, signature } from './definitions.js';
import type { Expansion, Frame } from './expand.js';

/** The task or the script that makes the calls. */
export interface Caller extends Pick<FolderStep, 'id' | 'file' | 'task' | 'after'> {
  header: string;
  code: string;
}

interface Part {
  frame: Frame;
  statements: string[];
  positions: number[];
  notRun: string;
  /** The table that it fills, by the name that its statements use. */
  table?: string;
  isFilled?: boolean;
}

const read = (sql: string) => readStatements(sql, 'snowflake');
const targetOf = ({ writes }: Statement) => writes[0]?.parts.join('.');
const deletesRows = ({ kind }: Statement) => kind === 'delete' || kind === 'truncate';
/** It readies a table for the statement that fills it. */
const prepares = (statement: Statement) =>
  deletesRows(statement) || statement.kind === 'drop' || statement.writes[0]?.how === 'define';

export function callSteps(caller: Caller, expansion: Expansion, collector: Script): FolderStep[] {
  const { called, refusal } = expansion;
  const { parts, scratch, rest } = splitIntoParts(expansion, collector);
  const definitions: Calls['definitions'] = [
    { file: caller.file, code: normalize(caller.code) },
    ...called.map((each) => ({ file: each.file, code: each.code, procedure: signature(each) })),
  ];
  const steps: FolderStep[] = [];
  function add(
    name: string,
    step: Pick<FolderStep, 'script'> & Partial<FolderStep>,
    calls: Partial<Calls>,
  ): void {
    let id = `${caller.id}#${name}`;
    while (steps.some((other) => other.id === id)) id += '+';
    const notRun = (steps.length === 0 ? normalize(caller.header) : '') + (step.notRun ?? '');
    steps.push({
      ...step,
      id,
      file: step.file ?? caller.file,
      task: caller.task,
      after: caller.after,
      notRun: notRun || undefined,
      calls: { ...calls, caller: caller.id, definitions, follows: steps.at(-1)?.id },
    });
  }

  const emptied = new Set<string | undefined>();
  for (const part of parts) {
    const { frame, table, positions } = part;
    const script = part.statements.join('\n;\n');
    const statements = read(script);
    const own = statements.filter((each) => table && targetOf(each) === table);
    if (own.some(deletesRows)) emptied.add(table);
    const deletesAll = own.some(
      (each) => deletesRows(each) && !each.tokens.some((token) => is(token, 'where', 'using')),
    );
    const notRun = part.notRun + (part === parts.at(-1) && !refusal ? rest : '');
    add(
      table ?? 'query',
      {
        file: frame.definition?.file,
        script,
        notRun,
        ...findQuery(script, own, scratch),
        replacesRows: deletesAll,
        scratch,
      },
      {
        place: frame.definition && {
          procedure: frame.definition.index,
          first: Math.min(...positions),
          last: Math.max(...positions),
        },
        deletesFirst: emptied.has(table) && own.every(({ kind }) => kind !== 'create'),
        onlyAppends:
          own.length > 0 &&
          statements.every((each) => each.writes[0]?.how === 'change' && each.kind === 'insert'),
      },
    );
  }
  if (refusal) {
    // What follows the refusal was not read, so any edit to these counts.
    const code = [normalize(caller.code), ...called.map(normalizeDefinition)].join(' ');
    const mayRead = called.flatMap(
      ({ body }) => body.text.match(/(?<=\b(?:from|join|using)\s+|table\(['"])[\w$.]+/gi) ?? [],
    );
    const step = {
      file: refusal.definition?.file,
      script: '',
      notRun: code,
      refusal: `${refusal.why}.`,
      mayRead,
    };
    add('call', step, { isRefused: true });
  } else if (parts.length === 0) add('call', { script: '', notRun: rest }, {});
  return steps;
}

function normalizeDefinition({ header, language, body }: Definition): string {
  return (
    normalize(header.map(({ text }) => text).join(' ')) +
    (language === 'sql' ? normalize(body.text) : body.text)
  );
}

/** `rest` is the code that is not run, after the last statement that is. */
function splitIntoParts({ statements }: Expansion, script: Script) {
  const planned = statements.map((statement) => {
    script.namespace = statement.namespace;
    if (statement.isRun) script.add(statement.sql);
    const { script: sql, notRun = '' } = script.take(statement.isRun ? '' : statement.sql);
    return { ...statement, sql, notRun, effect: read(sql).find(({ writes }) => writes.length > 0) };
  });
  const scratch = findScratchTables(planned.flatMap(({ effect }) => effect ?? []));
  const parts: Part[] = [];
  let rest = '';
  for (const { sql, notRun, effect, frame, position } of planned) {
    rest += notRun;
    if (!sql) continue;
    const target = effect && targetOf(effect);
    const table = target && !scratch.has(target) ? target : undefined;
    let part = parts.at(-1);
    const cleansUp = !table && (effect?.kind === 'drop' || effect?.kind === 'alter');
    const isNext = part?.isFilled ? !cleansUp : table && part?.table && table !== part.table;
    if (part?.frame !== frame || isNext) {
      part = { frame, statements: [], positions: [], notRun: '' };
      parts.push(part);
    }
    part.statements.push(sql);
    part.positions.push(position);
    part.notRun += rest;
    part.table ??= table;
    part.isFilled ||= effect && (table ? !prepares(effect) : effect.kind === 'alter');
    rest = '';
  }
  return { parts, scratch, rest };
}

/** The tables that these statements create, and that are gone again when the session ends. */
function findScratchTables(statements: Statement[]): Set<string | undefined> {
  const isRemoved = (table: string | undefined, from: number) => {
    const last = statements.slice(from).findLast((each) => targetOf(each) === table);
    return last?.kind === 'drop' || last?.writes[0]?.renamedTo !== undefined;
  };
  const created = statements.filter(
    (each, at) => each.kind === 'create' && (each.writes[0]?.isTemporary || isRemoved(targetOf(each), at)),
  );
  return new Set(created.map(targetOf));
}

/** The query that fills a step's table, with the queries of its scratch tables as subqueries. */
function findQuery(
  script: string,
  own: Statement[],
  scratch: Set<string | undefined>,
): Pick<FolderStep, 'query' | 'frame'> {
  const filling = own.find((each) => !prepares(each));
  const staged = read(script).filter((each) => scratch.has(targetOf(each)) && each.kind !== 'drop');
  const isSimple = staged.every(({ kind, query }) => kind === 'create' && query);
  if (!filling || !isSimple || (staged.length === 0 && own.length === 1)) return {};
  const queries = new Map<string | undefined, string>();
  const inline = ({ query }: Statement) =>
    replaceReads(
      script.slice(query?.start, query?.end),
      (parts) => queries.get(parts.join('.')),
      'snowflake',
    );
  for (const statement of staged) queries.set(targetOf(statement), `(${inline(statement)}\n)`);
  // A MERGE names its source.
  const [source, ...others] = filling.kind === 'merge' ? filling.reads : [];
  const merged = others.length === 0 ? queries.get(source?.parts.join('.'))?.slice(1, -1) : undefined;
  const query = filling.query ? inline(filling) : source && merged;
  const holes = [...staged, filling].flatMap((each) => (each.query ? { ...each.query, text: '' } : []));
  return query ? { query, frame: normalize(splice(script, holes)) } : {};
}

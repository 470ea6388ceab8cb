// A Snowflake file can define tasks and dynamic tables, which production runs later. Each becomes a step.
import { exactName } from '../../../lib/warehouses/snowflake/names.js';
import type { FolderStep } from '../../pipelines/sql-folder/folder-graph.js';
import { ansiName, outermost } from '../../sql/names.js';
import { codeTokens, is, sourceText } from '../../sql/tokens.js';
import { planStatement } from './sql/plan.js';
import { nameAt, type Namespace, replaceNames, resolveRelation, schemaAfterUse } from './sql/references.js';
import { splitScript, unwrapBlock } from './sql/statements.js';

/** CREATE TABLE with a list of columns, which is how a table is first deployed. */
const BARE_TABLE = /^create (?:or replace )?transient table (?:if not exists )?(?=[^\s(]+\s*\()/;

export function snowflakeSteps(files: Map<string, string>, home: Namespace): FolderStep[] {
  const statements = [...files].map(([file, text]) => ({ file, all: splitScript(text) }));
  const isScheduled = statements.some(({ all }) =>
    all.some((each) => parseTask(each, home) || isDynamic(each)),
  );
  return statements.flatMap(({ file, all }) => {
    const own = new Script(home, home, isScheduled);
    const steps: FolderStep[] = [];
    for (const statement of all) {
      const task = parseTask(statement, own.namespace);
      if (!task && !isDynamic(statement)) {
        own.add(statement);
        continue;
      }
      // A task's body finds names in the task's own schema.
      const script = new Script(home, task?.namespace ?? own.namespace, false).add(task?.body ?? statement);
      const name = task?.name ?? script.firstWritten;
      steps.push({
        id: `${file}#${name}`,
        file,
        task: name,
        after: task?.after,
        ...script.step(task?.header ?? statementHeader(statement)),
      });
    }
    return own.isEmpty ? steps : [{ id: file, file, ...own.step() }, ...steps];
  });
}

class Script {
  firstWritten = '';
  private readonly statements: string[] = [];
  private readonly variables = new Map<string, string>();
  private readonly notRun: string[] = [];

  /** With `keepsTables`, a table's definition does not empty it, since production applied that long ago. */
  constructor(
    private readonly home: Namespace,
    public namespace: Namespace,
    private readonly keepsTables: boolean,
  ) {}

  get isEmpty(): boolean {
    return this.statements.length + this.notRun.length === 0;
  }

  add(text: string): this {
    for (const statement of unwrapBlock(text).map((each) => this.withVariables(each))) {
      const plan = planStatement(statement);
      if (plan.does === 'use') this.namespace = schemaAfterUse(plan, this.namespace);
      else if (plan.does === 'nothing') this.notRun.push(normalize(statement));
      else if (!('sql' in plan) || plan.makes === 'stream') this.addOpaque(statement);
      else {
        const [target] = plan.writes.map(({ parts }) => resolveRelation(parts, this.namespace));
        this.firstWritten ||= target ? Object.values(target).join('.') : '';
        const readsFrom = (plan.makes === 'view' && target) || this.namespace;
        const names = [
          ...plan.writes.map((name) => [name, this.namespace] as const),
          ...plan.reads.map((name) => [name, readsFrom] as const),
        ].filter(
          ([, { database, schema }]) => database !== this.home.database || schema !== this.home.schema,
        );
        const sql = replaceNames(
          plan.sql,
          new Map(names.map(([name, namespace]) => [name, ansiName(resolveRelation(name.parts, namespace))])),
        );
        const isBare = this.keepsTables && BARE_TABLE.test(sql) && outermost(codeTokens(sql), 0, 'as') < 0;
        if (isBare) this.notRun.push(normalize(statement));
        this.statements.push(isBare ? sql.replace(BARE_TABLE, 'create table if not exists ') : sql);
      }
    }
    return this;
  }

  step(header = ''): Pick<FolderStep, 'script' | 'notRun'> {
    return {
      script: this.statements.join('\n;\n'),
      notRun: [normalize(header), ...this.notRun].join('') || undefined,
    };
  }

  /** Passes it on unchanged: the sandbox runs or rejects it. */
  private addOpaque(statement: string): void {
    const [here, home] = [this.namespace, this.home].map(
      ({ database, schema }) => `use schema ${exactName(database, schema)}`,
    );
    this.statements.push(here === home ? statement : [here, statement, home].join('\n;\n'));
  }

  /** Expands `IDENTIFIER($name)`, where the script has set that variable to plain text. */
  private withVariables(statement: string): string {
    const [, name, text] = /^set (\w+) = ('[^']*')$/.exec(normalize(statement)) ?? [];
    if (name && text) this.variables.set(name, text);
    else if (/^(un)?set\b/i.test(statement))
      for (const word of normalize(statement).split('=')[0]?.split(' ') ?? []) this.variables.delete(word);
    return statement.replace(
      /(?<=\b(?:identifier|table)\s*\(\s*)\$(\w+)/gi,
      (use, used: string) => this.variables.get(used.toLowerCase()) ?? use,
    );
  }
}

function normalize(sql: string): string {
  return codeTokens(sql)
    .map(({ kind, text }) => (kind === 'word' ? text.toLowerCase() : text))
    .join(' ');
}

function isDynamic(statement: string): boolean {
  const head = normalize(statement.slice(0, 2000));
  return /^create (or (replace|alter) )?(transient )?dynamic table /.test(head);
}

function statementHeader(statement: string): string {
  const tokens = codeTokens(statement);
  return sourceText(statement, tokens.slice(0, outermost(tokens, 0, 'as')));
}

function parseTask(statement: string, namespace: Namespace) {
  const tokens = codeTokens(statement);
  const at = is(tokens[1], 'or') ? 3 : 1;
  const named =
    is(tokens[0], 'create') &&
    is(tokens[at], 'task') &&
    nameAt(tokens, at + (is(tokens[at + 1], 'if') ? 4 : 1));
  if (!named) return undefined;
  let as = outermost(tokens, named.next, 'as');
  if (is(tokens[as - 1], 'execute')) as = outermost(tokens, as + 1, 'as');
  if (as < 0) return undefined;
  const task = resolveRelation(named.parts, namespace);
  const fullName = (parts: string[]) => Object.values(resolveRelation(parts, task)).join('.');
  const after: string[] = [];
  for (let mark = outermost(tokens.slice(0, as), named.next, 'after'); is(tokens[mark], 'after', ',');) {
    const name = nameAt(tokens, mark + 1);
    if (name) after.push(fullName(name.parts));
    mark = name?.next ?? -1;
  }
  const header = sourceText(statement, tokens.slice(0, as));
  const body = sourceText(statement, tokens.slice(as + 1));
  return { name: fullName(named.parts), namespace: task, after, header, body };
}

// A Snowflake file can define tasks and dynamic tables, which production runs later. Each becomes a step.
import { exactName } from '../../../lib/warehouses/snowflake/names.js';
import type { FolderStep } from '../../pipelines/sql-folder/folder-graph.js';
import { ansiName, outermost } from '../../sql/names.js';
import { readStatements, type Statement, type TableName } from '../../sql/statements/index.js';
import { codeTokens, sourceText, type Token, tokenSpan } from '../../sql/tokens.js';
import { listFolderFunctions, withFunctionInputs } from './folder-functions.js';
import { findQueryKeyword } from './sql/options.js';
import { planStatement } from './sql/plan.js';
import {
  type Namespace,
  replaceNames,
  resolveRelation,
  schemaAfterUse,
  toReference,
} from './sql/references.js';
import { unwrapBlock } from './sql/statements.js';

/** CREATE TABLE with a list of columns, which is how a table is first deployed. */
const BARE_TABLE = /^create (?:or replace )?transient table (?:if not exists )?(?=[^\s(]+\s*\()/;

export function snowflakeSteps(files: Map<string, string>, home: Namespace): FolderStep[] {
  const scripts = [...files].map(([file, text]) => ({ file, text, all: readStatements(text, 'snowflake') }));
  const isScheduled = scripts.some(({ all }) => all.some(({ task, tokens }) => task || isDynamic(tokens)));
  const functions = listFolderFunctions([...files.values()], home);
  const folder = scripts.flatMap(({ file, text, all }) => {
    const own = new Script(home, home, isScheduled, functions);
    const steps: FolderStep[] = [];
    for (const statement of all) {
      const { tokens } = statement;
      const task = resolveTask(statement, own.namespace);
      if (!task && !isDynamic(tokens)) {
        own.add(sourceText(text, tokens));
        continue;
      }
      // A task's body finds names in the task's own schema.
      const script = new Script(home, task?.namespace ?? own.namespace, false, functions);
      for (const each of statement.task?.body ?? [statement]) script.add(sourceText(text, each.tokens));
      const header = statement.task?.header ?? tokenSpan(tokens.slice(0, findQueryKeyword(tokens, 0)));
      const name = task?.name ?? script.firstWritten;
      steps.push({
        id: `${file}#${name}`,
        file,
        task: name,
        after: task?.after,
        ...script.step(text.slice(header.start, header.end)),
      });
    }
    return own.isEmpty ? steps : [{ id: file, file, ...own.step() }, ...steps];
  });
  return withFunctionInputs(folder, home);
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
    private readonly functions: Set<string>,
  ) {}

  get isEmpty(): boolean {
    return this.statements.length + this.notRun.length === 0;
  }

  add(text: string): void {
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
          ...plan.calls
            .filter(
              ({ parts }) =>
                parts.length === 2 || this.functions.has(ansiName(resolveRelation(parts, readsFrom))),
            )
            .map((name) => [name, readsFrom] as const),
        ].filter(
          ([, { database, schema }]) => database !== this.home.database || schema !== this.home.schema,
        );
        const sql = replaceNames(
          plan.sql,
          new Map(names.map(([name, namespace]) => [name, ansiName(resolveRelation(name.parts, namespace))])),
        );
        const isBare =
          this.keepsTables && BARE_TABLE.test(sql) && outermost(codeTokens(sql, 'snowflake'), 0, 'as') < 0;
        if (isBare) this.notRun.push(normalize(statement));
        this.statements.push(isBare ? sql.replace(BARE_TABLE, 'create table if not exists ') : sql);
      }
    }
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
  return codeTokens(sql, 'snowflake')
    .map(({ kind, text }) => (kind === 'word' ? text.toLowerCase() : text))
    .join(' ');
}

function isDynamic(tokens: Token[]): boolean {
  const head = tokens.slice(0, 7).map(({ text }) => text);
  return /^create (or (replace|alter) )?(transient )?dynamic table /i.test(head.join(' '));
}

function resolveTask({ task, tokens }: Statement, namespace: Namespace) {
  if (!task) return undefined;
  const resolve = (name: TableName, from: Namespace) =>
    resolveRelation(toReference(tokens, name)?.parts ?? name.parts, from);
  const own = resolve(task.name, namespace);
  const fullName = (name: TableName) => Object.values(resolve(name, own)).join('.');
  return { name: fullName(task.name), namespace: own, after: task.after.map(fullName) };
}
